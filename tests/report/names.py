"""Names that would run as HTML, a template or TeX, or climb out of a folder."""

HOSTILE = "../</script><i id=x>$\\no{$&{{7*7}}"
FILE_NAME = '"><img src=x onerror=alert(1)>.xyz'

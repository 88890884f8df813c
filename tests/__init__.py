"""A package, so that a process which a test starts finds it before the `tests` that a dependency of MACE installs."""

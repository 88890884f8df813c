"""`Store`: every command as a method. Each imports what it needs, so that light commands start fast."""

from storehouse.api.arrays import ArrayMethods
from storehouse.api.care import CareMethods
from storehouse.api.clusters import ClusterMethods
from storehouse.api.data import DataMethods
from storehouse.api.reading import ReadingMethods
from storehouse.api.report import ReportMethods
from storehouse.api.screening import ScreeningMethods
from storehouse.api.trust import TrustMethods


class Store(
    ReportMethods,
    DataMethods,
    ScreeningMethods,
    TrustMethods,
    ClusterMethods,
    ReadingMethods,
    ArrayMethods,
    CareMethods,
):
    """A store at `location`, or at `STOREHOUSE_DB`, or `storehouse.db` here.

    Methods that add data create it; those that only read refuse a missing one. It holds no open file
    between calls, so it needs no closing. `progress` shows bars on stderr. With `scheduler`, a Dask
    address or cluster, the models run on its workers.
    """

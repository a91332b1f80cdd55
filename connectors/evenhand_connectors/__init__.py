"""The built-in connectors: files and frames, which DuckDB counts, and databases, which count their own tables."""

from evenhand.plugin import Connector, hookimpl
from evenhand_connectors.databases import DuckDBConnector
from evenhand_connectors.embedded import Embedded
from evenhand_connectors.files import FileConnector
from evenhand_connectors.frames import FrameConnector
from evenhand_connectors.spark import SparkConnector
from evenhand_connectors.warehouses import WarehouseConnector


@hookimpl
def evenhand_connectors() -> list[Connector]:
    embedded = Embedded()
    # The last is asked first.
    return [
        FileConnector(embedded),
        FrameConnector(embedded),
        SparkConnector(),
        WarehouseConnector(),
        DuckDBConnector(),
    ]

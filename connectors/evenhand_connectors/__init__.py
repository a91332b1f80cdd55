"""The built-in connectors: files, in-memory frames and DuckDB, all counted in DuckDB's SQL."""

from evenhand.plugin import Connector, hookimpl
from evenhand_connectors.databases import DuckDBConnector
from evenhand_connectors.embedded import Embedded
from evenhand_connectors.files import FileConnector
from evenhand_connectors.frames import FrameConnector


@hookimpl
def evenhand_connectors() -> list[Connector]:
    embedded = Embedded()
    return [FileConnector(embedded), FrameConnector(embedded), DuckDBConnector()]

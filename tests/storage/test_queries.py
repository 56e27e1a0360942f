"""Each typed query agrees with its SQL, as Postgres reads it."""

import dataclasses
import inspect
from pathlib import Path

import asyncpg
import pytest

from retinue.storage import queries
from retinue.storage.query import columns, statements

MODULES = [getattr(queries, name) for name in queries.__all__]


def declared(module):
    return {name: value for name, value in vars(module).items() if hasattr(value, "sql") and callable(value)}


@pytest.mark.parametrize("module", MODULES, ids=lambda module: module.__name__.rpartition(".")[2])
def test_every_statement_has_its_function(module):
    assert set(statements(Path(module.__file__).with_suffix(".sql"))) == set(declared(module))


async def disagreements(connection, function):
    statement = await connection.prepare(function.sql)
    if len(statement.get_parameters()) != len(inspect.signature(function).parameters) - 1:
        yield "takes another number of parameters"
    if dataclasses.is_dataclass(function.row_type):
        given = {attribute.name for attribute in statement.get_attributes()}
        for column in set(columns(function.row_type).values()) - given:
            yield f"gives no column {column}"


def test_postgres_accepts_every_statement_with_its_parameters_and_columns(lab):
    async def check():
        connection = await asyncpg.connect(lab.env["RETINUE_DATABASE_URL"])
        try:
            return [
                f"{module.__name__}.{name} {problem}"
                for module in MODULES
                for name, function in declared(module).items()
                async for problem in disagreements(connection, function)
            ]
        finally:
            await connection.close()

    lab.do.runs()  # makes the schema
    assert lab.call(check()) == []

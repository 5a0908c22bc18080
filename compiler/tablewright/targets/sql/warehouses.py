"""The engines that are written from their manuals, and not run by the tests."""

import sys

from tablewright.targets.sql.dialect import BACKSLASHED_NAMES, KEYED_ENTRY, Costs, Dialect

_UNMEASURED = Costs(branch=5, lookup=8, map=8, operation=1, plan_branch=50e3, plan_lookup=100e3, plan_number=10e3)
_BIGQUERY_FLAG = (
    "CASE CAST({x} AS STRING) WHEN 'true' THEN 1 WHEN 'false' THEN 0 ELSE CAST(CAST({x} AS STRING) AS FLOAT64) END"
)

BIGQUERY = Dialect(
    name="bigquery",
    title="BigQuery",
    costs=_UNMEASURED,
    quotes="``",
    name_escapes=BACKSLASHED_NAMES,
    column_length=300,
    not_in_columns=r'[!"$()*,./;?@[\\\]^`{}~\x00-\x1f]',
    double_type="FLOAT64",
    integer_type="INT64",
    text_type="STRING",
    infinity=("CAST('-inf' AS FLOAT64)", "CAST('inf' AS FLOAT64)"),
    nan="CAST('NaN' AS FLOAT64)",
    nan_is_unordered=True,
    doubles_quotes=False,
    number="CAST({x} AS FLOAT64)",
    flag=_BIGQUERY_FLAG,
    missing="{x} IS NULL OR IS_NAN({x})",
    text="CAST(CAST({x} AS STRING) AS BYTES)",
    label="CAST({} AS BYTES)",
    characters="CAST({x} AS STRING)",
    text_as_number=(
        "CASE WHEN TYPEOF({x}) IN ('INT64', 'FLOAT64', 'NUMERIC', 'BIGNUMERIC', 'BOOL') THEN " + _BIGQUERY_FLAG + " END"
    ),
    search="RANGE_BUCKET({x}, [{cuts}])",
    array="([{values}])[ORDINAL({index})]",
    pool_entry="{name}[ORDINAL({index})]",
    # A transaction cannot span scripts, so the query itself refuses a table that was loaded in part, or twice.
    stored_pool=(
        "SELECT IF(COUNT(*) = {size} AND COUNT(DISTINCT pos) = {size}, ARRAY_AGG(val ORDER BY pos), "
        "ERROR('A lookup table has the wrong rows. Drop the tables, and run each load script once.')) "
        "AS {name} FROM {table}"
    ),
    table_columns_end=")",
    transaction=None,
    null_double="CAST(NULL AS FLOAT64)",
    null_text="CAST(NULL AS STRING)",
    more_rows="SELECT * FROM UNNEST([({rows})])",
    max_bytes=1_000_000,
    max_view_bytes=256_000,
    max_script_bytes=1_000_000,
)

SNOWFLAKE = Dialect(
    name="snowflake",
    title="Snowflake",
    costs=_UNMEASURED,
    names_ignore_case=False,
    folds_to="upper",
    column_length=255,
    double_literal="'{}'::DOUBLE",
    infinity=("'-inf'::DOUBLE", "'inf'::DOUBLE"),
    nan="'NaN'::DOUBLE",
    converts_decimals=False,
    number="NULLIF(CAST(TO_VARIANT({x}) AS DOUBLE), 'NaN'::DOUBLE)",  # a boolean has no direct cast
    missing="{x} IS NULL",
    text="COLLATE(TO_VARCHAR({x}), 'utf8')",
    characters="TO_VARCHAR({x})",
    text_as_number=(
        "CASE WHEN TYPEOF(TO_VARIANT({x})) IN ('INTEGER', 'DECIMAL', 'DOUBLE', 'BOOLEAN') "
        "THEN CAST(TO_VARIANT({x}) AS DOUBLE) END"
    ),
    pool_entry="CAST(GET({name}, {index} - 1) AS {type})",
    stored_pool="SELECT ARRAY_AGG(val) WITHIN GROUP (ORDER BY pos) AS {name} FROM {table}",
    creates_in_transaction=False,
    more_rows="SELECT * FROM (VALUES ({rows}))",
    max_bytes=1_000_000,
    max_view_bytes=95_000,
)

SQLSERVER = Dialect(
    name="sqlserver",
    title="SQL Server",
    costs=_UNMEASURED,
    quotes="[]",
    name_escapes=(("]", "]]"),),
    column_length=128,
    double_type="FLOAT",
    text_type="NVARCHAR(MAX)",
    smallest_double=sys.float_info.min,
    infinity=None,
    nan=None,
    converts_decimals=False,
    string_literal="N'{}'",
    character="NCHAR({})",
    concat_operator="+",
    # A plain cast makes 0 of blank text.
    number="CASE WHEN CAST({x} AS FLOAT) <> 0 OR CAST({x} AS NVARCHAR(MAX)) <> N'' THEN CAST({x} AS FLOAT) END",
    missing="{x} IS NULL",
    # Comparisons ignore trailing spaces under every collation, so a mark is put after them.
    text="(CAST({x} AS NVARCHAR(MAX)) + N'.') COLLATE Latin1_General_100_BIN2",
    label="({} + N'.')",
    characters="CAST({x} AS NVARCHAR(MAX)) COLLATE Latin1_General_100_BIN2",
    # COALESCE gives '00' the column's type, and only text keeps both digits. SQL_VARIANT_PROPERTY refuses long text.
    text_as_number=(
        "CASE WHEN CAST(COALESCE(NULLIF({x}, {x}), '00') AS NVARCHAR(MAX)) <> N'00' THEN TRY_CAST({x} AS FLOAT) END"
    ),
    sorts_labels=False,
    ln="LOG",
    fence="ORDER BY (SELECT NULL) OFFSET 0 ROWS FETCH NEXT 9223372036854775807 ROWS ONLY",  # OFFSET 0 alone is dropped
    stored_entry=KEYED_ENTRY,
    transaction=("SET XACT_ABORT ON BEGIN TRANSACTION", "COMMIT"),
    more_rows="SELECT * FROM (VALUES ({rows})) AS given({columns})",
    max_bytes=16 * 2**20,
    max_operands=65_535,
)

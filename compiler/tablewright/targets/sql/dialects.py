"""The engines that the tests run, and every dialect by name."""

from tablewright.targets.sql.dialect import BACKSLASHED_NAMES, KEYED_ENTRY, Costs, Dialect
from tablewright.targets.sql.warehouses import BIGQUERY, SNOWFLAKE, SQLSERVER
from tablewright_runtime.errors import TablewrightError, suggest

DUCKDB = Dialect(
    name="duckdb",
    title="DuckDB",
    costs=Costs(branch=9, lookup=5, map=1.2, operation=0.4, plan_branch=70e3, plan_lookup=150e3, plan_number=450),
    text='CAST({x} AS VARCHAR) COLLATE "binary"',
    text_as_number=(
        "CASE WHEN typeof({x}) = 'BOOLEAN' OR regexp_matches(typeof({x}), '^([A-Z]*INT|DEC|DOUBLE|FLOAT)') "
        "THEN TRY_CAST({x} AS DOUBLE) END"
    ),
    clamp="CASE WHEN {x} < {low} THEN {low} WHEN {x} < {high} THEN {x} ELSE {high} END",  # LEAST takes 2x as long
    to_integer="TRY_CAST({} AS BIGINT)",
    rounds_to_nearest=True,
    # A list that is a constant is built entry by entry, and again for each batch of rows. One cast from a row is not.
    names_lists=True,
    # A source of unknown size, such as a stream, counts as one row. It could then be the side of a join that is
    # gathered in memory, in any order.
    estimate_padding=(
        "\n  -- Adds no row. It makes the planner stream the source, which keeps the order of its rows.\n"
        f"  UNION ALL BY NAME FROM (VALUES {','.join(['(1)'] * 20)}) AS padding(tw_none) WHERE random() < 0"
    ),
    # With a position for each grid by itself, 1.2x slower.
    word_bits=53,  # words are added as doubles, since a check for overflow makes adding integers several times slower
    stored_pool="SELECT list(val ORDER BY pos) AS {name} FROM {table}",
    quick_bytes=2.5e6,
    max_splits=200_000,  # planning 255,000 took 48 s and 2.7 GB
)

SQLITE = Dialect(
    name="sqlite",
    title="SQLite",
    costs=Costs(
        branch=14, lookup=200, map=200, operation=5, plan_branch=2500, plan_lookup=20e3, plan_number=0, guard=22
    ),
    double_type="REAL",
    integer_type="INTEGER",
    all_digits=True,
    infinity=("-9e999", "9e999"),
    nan=None,
    character="char({})",
    # A plain cast makes 0 of any text that is not a number. A bad JSON path is the way to raise an error that shows it.
    number=(
        "CASE WHEN {x} = CAST({x} AS NUMERIC) THEN CAST({x} AS REAL) "
        "WHEN lower(trim({x})) NOT IN ('', 'nan') THEN json_extract('0', 'not a number: ' || {x}) END"
    ),
    missing="{x} IS NULL",
    text="CAST({x} AS TEXT) COLLATE BINARY",
    text_as_number="CASE WHEN typeof({x}) IN ('integer', 'real') THEN {x} END",
    greatest="max",
    clamp="min(max({x}, {low}), {high})",
    compares_values=True,  # 1.4x slower without
    guard_nesting=8,
    flat_sum=32,  # no faster than 8, but parentheses and CASE share the parser's small stack
    fence="LIMIT -1 OFFSET 0",
    stored_entry=KEYED_ENTRY,
    max_columns=2000,
)

POSTGRES = Dialect(
    name="postgres",
    title="PostgreSQL",
    costs=Costs(
        branch=9, lookup=22, map=22, operation=8, plan_branch=1.3e6, plan_lookup=6e3, plan_number=300, guard=16
    ),
    names_ignore_case=False,
    folds_to="lower",
    name_bytes=63,
    double_type="float8",
    integer_type="integer",
    double_literal="'{}'::float8",
    infinity=("'-Infinity'::float8", "'Infinity'::float8"),
    nan="'NaN'::float8",
    holds_nul=False,
    number="NULLIF({x}::float8, 'NaN')",
    # No cast takes both booleans and numbers, but both can be compared with '0' and '1', and both can be text.
    # COALESCE turns a domain into its base type.
    flag=(
        "CASE {x} WHEN '0' THEN 0 WHEN '1' THEN 1 ELSE "
        "NULLIF(CASE WHEN pg_typeof(COALESCE({x}, NULL)) = 'real'::regtype "
        "THEN {x}::text::real::float8 ELSE {x}::text::float8 END, 'NaN') END"
    ),
    missing="{x} IS NULL",
    text='{x}::text COLLATE "C"',
    text_as_number=(
        "CASE WHEN pg_typeof({x}) = 'boolean'::regtype THEN {x}::text::boolean::integer "
        "WHEN pg_typeof({x}) = ANY ('{{int2,int4,int8,numeric,float4,float8}}'::regtype[]) THEN {x}::text::float8 END"
    ),
    search="width_bucket({x}, '{{{cuts}}}'::float8[])",
    search_keeps_null=True,  # up to 1.2x slower without
    array="('{{{values}}}'::{type}[])[{index}]",
    word_bits=63,
    widen="{}::bigint",
    compares_values=True,
    guard_nesting=40,
    # Up to 1.6x slower without.
    # The JIT would take seconds over code that few rows run. It leaves alone a row of VALUES that holds a subquery,
    # and the planner does not count that row's cost. Without the subquery, the row would be set up anew each time.
    uncompiled=(
        "(SELECT amount FROM (VALUES (NULL), (CASE WHEN 0 IN (SELECT 0) THEN -- kept from the JIT\n"
        "        {}\n      END)) AS rare(amount) WHERE amount IS NOT NULL)"
    ),
    fence="OFFSET 0",
    view_fence_column="generate_series(1, 1) AS once",
    stored_entry="(ARRAY(SELECT val FROM {table} WHERE pos BETWEEN {first} AND {last} ORDER BY pos))[{index}]",
    quick_bytes=3e6,
    max_columns=1664,
)

MYSQL = Dialect(
    name="mysql",
    title="MySQL and MariaDB",
    costs=Costs(
        branch=55, lookup=35, map=35, operation=10, plan_branch=4e3, plan_lookup=3e3, plan_number=600, guard=85
    ),
    quotes="``",
    name_escapes=(("`", "``"),),
    column_length=64,
    not_in_columns=r"[\U00010000-\U0010ffff]|\s\Z",
    infinity=None,
    nan=None,
    string_literal="_utf8mb4'{}'",
    character="CONVERT(CHAR({}) USING utf8mb4)",  # MySQL drops the USING of CHAR when it stores a view
    concat_operator=None,
    # A plain cast makes 0 of text that is not a number, and a position of an ENUM. Numeric columns leave by the first
    # arm, and BIT by the second. An overflow is the way to raise an error, whose message shows the expression.
    number=(
        "CASE WHEN COERCIBILITY({x}) = COERCIBILITY(0) THEN CAST({x} AS DOUBLE) "
        "WHEN CHARSET({x}) = 'binary' AND HEX({x}) = HEX({x} + 0) THEN CAST({x} AS DOUBLE) "
        "WHEN CAST({x} AS CHAR) REGEXP '^ *[-+]?([0-9]+[.]?[0-9]*|[.][0-9]+)([eE][-+]?[0-9]+)?[[:space:]]*$' "
        "THEN CAST(CAST({x} AS CHAR) AS DOUBLE) WHEN LOWER(TRIM(CAST({x} AS CHAR))) NOT IN ('', 'nan') "
        "THEN EXP(710 + LENGTH(CONCAT('not a number: ', {x}))) END"
    ),
    missing="{x} IS NULL",
    text="CAST(CONVERT({x} USING utf8mb4) AS BINARY)",
    text_as_number="CASE WHEN COERCIBILITY({x}) = COERCIBILITY(0) THEN CAST({x} AS DOUBLE) END",
    search="INTERVAL({x}, {cuts})",  # about 1.1x slower without
    # ELT gives text when it is cast, but the number itself inside arithmetic. Up to 3x slower without.
    array="ELT({index}, {values})",
    lists_hold_doubles=False,
    widen="CAST({} AS SIGNED)",  # or else ELT's whole numbers are added as doubles
    guard_nesting=20,  # depth 3 was 1.7x slower without
    fence="LIMIT 18446744073709551615",
    stored_entry=KEYED_ENTRY,
    table_columns_end=", PRIMARY KEY (pos)) CHARACTER SET utf8mb4",
    creates_in_transaction=False,
    more_rows="SELECT {rows}",
    row_separator="\nUNION ALL SELECT ",
    comfortable_bytes=2**20,  # 3x the text was no faster
    max_bytes=16 * 2**20 - 1024,
    max_columns=2000,
)

CLICKHOUSE = Dialect(
    name="clickhouse",
    title="ClickHouse",
    costs=Costs(branch=2, lookup=2.5, map=2.5, operation=0.7, plan_branch=150e3, plan_lookup=150e3, plan_number=2e3),
    quotes="``",
    name_escapes=BACKSLASHED_NAMES,
    names_ignore_case=False,
    double_type="Float64",
    integer_type="Int32",
    text_type="String",
    infinity=("-inf", "inf"),
    nan="nan",
    nan_is_unordered=True,
    character="char({})",
    # Converted while it is still Nullable, text that is not a number would become NULL without an error.
    number="if(isNull({x}), nan, toFloat64(assumeNotNull({x})))",
    missing="isNaN({x})",
    text="CAST({x} AS Nullable(String))",
    text_as_number=(
        "multiIf(match(toTypeName({x}), 'String|Enum'), NULL, toString({x}) = 'true', 1, "
        "toString({x}) = 'false', 0, toFloat64OrNull(toString({x})))"
    ),
    sorts_labels=False,
    clamp="if({x} > {low}, least({x}, {high}), {low})",
    terse_search="arrayCount(cut -> cut <= {x}, [{cuts}])",
    to_integer="accurateCastOrNull(floor({}), 'Int32')",
    truth_as_integer="toInt32({})",
    conditional="if({},{},{})",  # CASE was 1.4x to 1.6x slower
    array="[{values}][{index}]",
    numbers_leaves=True,  # 1.6x to 2.7x slower without
    pool_entry="assumeNotNull((SELECT {name} FROM {step}))[{index}]",
    stored_pool="SELECT arrayMap(pair -> pair.2, arraySort(groupArray((pos, val)))) AS {name} FROM {table}",
    table_columns_end=") ENGINE = MergeTree ORDER BY pos",
    transaction=None,
    more_rows="SELECT * FROM values(({rows}))",
    max_bytes=2**18 - 1024,
    max_tokens=50_000,
)

SPARK = Dialect(
    name="spark",
    title="Spark SQL",
    costs=Costs(branch=8, lookup=6, map=6, operation=1, plan_branch=600e3, plan_lookup=1500e3, plan_number=2e3),
    quotes="``",
    name_escapes=(("`", "``"),),
    forbidden_in_names=("\0", "${"),
    integer_type="INT",
    text_type="STRING",
    doubles_quotes=False,
    # With ANSI mode off, a plain cast makes NULL of any text that is not a number.
    number=(
        "CASE WHEN {x} IS NOT NULL THEN "
        "COALESCE(try_cast({x} AS DOUBLE), raise_error(concat('not a number: ', CAST({x} AS STRING)))) END"
    ),
    text="CAST(CAST({x} AS STRING) AS BINARY)",
    label="CAST({} AS BINARY)",
    text_as_number="CASE WHEN typeof({x}) NOT RLIKE '^(string|varchar|char)' THEN try_cast({x} AS DOUBLE) END",
    # With CASE in place of arrays, 500 trees of depth 2 took 4x as long.
    array="element_at(CAST(split('{values}', ',') AS ARRAY<{type}>), CAST({index} AS INT))",
    # Spark compiles a whole stage into one Java method, which is then too long for the JVM to optimise. A step
    # with a function that has no generated code is compiled in small methods instead. A plain query of
    # 25 trees was 1.2x slower without; hundreds of trees were no slower.
    step_addend=" + size(map_filter(map(0, 0), (k, v) -> false))",
    pool_entry="element_at((SELECT {name} FROM {step}), CAST({index} AS INT))",
    stored_pool="SELECT sort_array(collect_list(struct(pos, val))).val AS {name} FROM {table}",
    table_columns_end=")",  # the default format, since Databricks' Unity Catalog refuses Parquet
    transaction=None,
    comfortable_bytes=2 * 2**20,
    max_bytes=16 * 2**20,
)

DIALECTS = {
    dialect.name: dialect
    for dialect in (DUCKDB, SQLITE, POSTGRES, MYSQL, CLICKHOUSE, SPARK, BIGQUERY, SNOWFLAKE, SQLSERVER)
}
_OTHER_NAMES = {
    "postgresql": "postgres",
    "mariadb": "mysql",
    "sparksql": "spark",
    "databricks": "spark",
    "tsql": "sqlserver",
    "mssql": "sqlserver",
}


def dialect_named(name: str) -> Dialect:
    key = "".join(filter(str.isalnum, str(name).lower()))
    if (dialect := DIALECTS.get(_OTHER_NAMES.get(key, key))) is None:
        raise TablewrightError(f"There is no SQL dialect {name!r}. {suggest(str(name), DIALECTS)}")
    return dialect

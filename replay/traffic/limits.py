"""Limits on what is read. docs/contributing/limits.md lists them for users."""

MIB = 1024 * 1024

MAX_BODY_BYTES = 128 * MIB
MAX_FRAME_BYTES = 2 * MAX_BODY_BYTES + 16 * MIB
MAX_FRAME_VALUES = 2_000_000
MAX_CASSETTE_BYTES = 4096 * MIB
# A cassette may take this much memory, plus a multiple of its size: one for what its frames hold, and
# a larger one for the request bodies, each of which repeats the conversation so far.
FREE_CASSETTE_BYTES = 576 * MIB
MAX_FRAME_EXPANSION = 32
MAX_SPAN_EXPANSION = 4096
MAX_EXCHANGES = 200_000
# Room for the header, the edits and the outcome beside the most exchanges that a cassette may have.
MAX_RECORDS = MAX_EXCHANGES + 10_000
MAX_SPANS_PER_BODY = 100_000
MAX_OUTPUT_BYTES = 8 * MIB
MAX_START_FILE_BYTES = 128 * MIB
MAX_START_BYTES = 256 * MIB
MAX_START_PATHS = 50_000
MAX_CHANGED_PATHS = 50_000
MAX_COMPARED_BYTES = 256 * MIB
MAX_COMPARED_TEXT_BYTES = 16 * MIB
MAX_HISTORY_BYTES = 256 * MIB
MAX_NESTING = 200
MAX_SECONDS = 1e11
MAX_SETTINGS_BYTES = 4 * MIB
MAX_SETTINGS_VALUES = 300_000
MAX_OPENAPI_BYTES = 32 * MIB
MAX_OPENAPI_OPERATIONS = 10_000
MAX_IMPORT_BYTES = 256 * MIB
MAX_IMPORT_VALUES = 5_000_000
MAX_YAML_VALUES = 1_000_000
MAX_TYPED_LINES = 1000
"""Of an agent's input, in which answers to its approval prompts are looked for."""

"""The refund agent on the OpenAI Agents SDK, which speaks the Responses API."""

import asyncio

from agents import Agent, Runner, function_tool, set_default_openai_client, set_trace_processors
from agents.tracing.processors import BackendSpanExporter, BatchTraceProcessor
from openai import AsyncOpenAI
from shop_tools import PROMPT, parser_for, tools_at


async def main(options):
    set_default_openai_client(AsyncOpenAI(base_url=f"{options.url}/v1"))
    exporters = [BackendSpanExporter(endpoint=options.traces)] if options.traces else []
    set_trace_processors([BatchTraceProcessor(exporter) for exporter in exporters])
    tools = [function_tool(tool) for tool in tools_at(options.url)]
    agent = Agent(name="Refunds", instructions=PROMPT, model="gpt-4o-mini", tools=tools)
    run = Runner.run_streamed(agent, options.task, auto_previous_response_id=options.chain)
    async for _ in run.stream_events():
        pass
    print(run.final_output)


if __name__ == "__main__":
    parser = parser_for(__doc__)
    parser.add_argument("--chain", action="store_true", help="send previous_response_id, not the history")
    parser.add_argument("--traces", metavar="URL", help="where the SDK sends its traces")
    asyncio.run(main(parser.parse_args()))

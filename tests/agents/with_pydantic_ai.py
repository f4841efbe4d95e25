"""The refund agent on pydantic-ai, on Anthropic's messages format."""

import asyncio

from pydantic_ai import Agent
from pydantic_ai.models.anthropic import AnthropicModel
from pydantic_ai.providers.anthropic import AnthropicProvider
from shop_tools import PROMPT, parser_for, tools_at


async def main(options):
    model = AnthropicModel("claude-haiku-4-5", provider=AnthropicProvider(base_url=options.url))
    agent = Agent(model, instructions=PROMPT, tools=tools_at(options.url))
    async with agent.run_stream(options.task) as run:
        print(await run.get_output())


if __name__ == "__main__":
    asyncio.run(main(parser_for(__doc__).parse_args()))

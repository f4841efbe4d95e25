"""The refund agent on google-genai, which calls the tools by itself."""

from google import genai
from shop_tools import PROMPT, parser_for, tools_at


def main(options):
    with genai.Client(http_options={"base_url": options.url}) as client:
        config = {"system_instruction": PROMPT, "tools": tools_at(options.url)}
        chat = client.chats.create(model="gemini-2.5-flash", config=config)
        for chunk in chat.send_message_stream(options.task):
            print("".join(part.text or "" for part in chunk.parts or ()), end="")
    print()


if __name__ == "__main__":
    main(parser_for(__doc__).parse_args())

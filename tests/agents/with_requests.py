"""The refund agent on `requests`."""

import requests
from bare_chat import converse, opening
from shop_tools import parser_for

if __name__ == "__main__":
    options = parser_for(__doc__).parse_args()
    with requests.Session() as session:

        def send(method, path, body):
            return list(session.request(method, options.url + path, json=body, stream=True).iter_lines())

        print(converse(opening(options.task), send))

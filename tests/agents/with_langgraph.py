"""The refund agent as a LangGraph graph, on OpenAI's chat format."""

from langchain_openai import ChatOpenAI
from langgraph.graph import START, MessagesState, StateGraph
from langgraph.prebuilt import ToolNode, tools_condition
from shop_tools import PROMPT, parser_for, tools_at


def main(options):
    tools = tools_at(options.url)
    model = ChatOpenAI(model="gpt-4o-mini", base_url=f"{options.url}/v1", streaming=True, stream_usage=True)
    model = model.bind_tools(tools)
    graph = StateGraph(MessagesState)
    graph.add_node("model", lambda state: {"messages": [model.invoke(state["messages"])]})
    graph.add_node("tools", ToolNode(tools))
    graph.add_edge(START, "model")
    graph.add_conditional_edges("model", tools_condition)
    graph.add_edge("tools", "model")
    opening = {"messages": [("system", PROMPT), ("user", options.task)]}
    print(graph.compile().invoke(opening, {"recursion_limit": 25})["messages"][-1].content)


if __name__ == "__main__":
    main(parser_for(__doc__).parse_args())

"""A LangGraph agent that books fees in a shop's database, and keeps its thread in a SQLite checkpointer."""

import sqlite3
import sys

from langchain_core.tools import tool
from langchain_openai import ChatOpenAI
from langgraph.checkpoint.sqlite import SqliteSaver
from langgraph.graph import START, MessagesState, StateGraph
from langgraph.prebuilt import ToolNode, tools_condition


@tool
def late_accounts(days: int) -> str:
    """Lists the id, name and balance of each account that is more than `days` late."""
    with sqlite3.connect("shop.db") as db:
        return str(
            db.execute("select id, name, balance from accounts where days_late > ?", (days,)).fetchall()
        )


@tool
def charge_fee(account: int, amount: int) -> str:
    """Charges an account a fee."""
    with sqlite3.connect("shop.db") as db:
        row = db.execute("insert into fees (account, amount) values (?, ?)", (account, amount))
        db.execute("update accounts set balance = balance - ? where id = ?", (amount, account))
    return f"booked as fee {row.lastrowid}"


@tool
def add_note(text: str) -> str:
    """Adds a line to fees.txt."""
    with open("fees.txt", "a") as notes:
        print(text, file=notes)
    return "noted"


def main(task):
    tools = [late_accounts, charge_fee, add_note]
    model = ChatOpenAI(model="gpt-4o", streaming=True).bind_tools(tools)
    graph = StateGraph(MessagesState)
    graph.add_node("model", lambda state: {"messages": [model.invoke(state["messages"])]})
    graph.add_node("tools", ToolNode(tools))
    graph.add_edge(START, "model")
    graph.add_conditional_edges("model", tools_condition)
    graph.add_edge("tools", "model")
    with SqliteSaver.from_conn_string("checkpoints.db") as saver:
        thread = {"configurable": {"thread_id": "billing"}}
        state = graph.compile(checkpointer=saver).invoke({"messages": [("user", task)]}, thread)
    print(state["messages"][-1].content)


if __name__ == "__main__":
    main(sys.argv[1])

"""Disposable worlds for x86-64 Linux that need no namespaces.

A tracer stops each system call that names a file, an address or another process. It points the call at the
run's own copy, or answers it. Beneath that, Landlock lets nothing be written but the copies.
"""

# What a fence's scratch folder holds.
COPIES, JOURNAL, MAILBOX, FULL = "copies", "owned", "mailbox", "full"

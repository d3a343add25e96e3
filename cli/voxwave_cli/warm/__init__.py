"""Processes that wait for calls with their imports done and their GPU open.

A client greets the server, which passes its connection to an idle worker. That worker takes the
client's arguments, environment and descriptors, runs the command, and answers with its status.
"""

"""The optional second reviewer: a model reads a summary of the journal, and may warn, pause or quarantine.

`watchdog.review` keeps the budget and never sees the model's reply. systemd starts `__main__`, with no
privileges, for each question. All that comes back from it is a `channel.Answer`.
"""

"""Throwaway copies of an environment, and the transaction that moves a copy's changes into the original.

This is the only code that changes an environment. The ways in are `copies.throwaway_copy`, `locks.locked`,
`transaction.begin`, `transaction.begin_renames`, `undo.undo` and `recovery.recover`. Nothing is imported here, so
that `recovery` loads quickly.
"""

"""The `race`, `lds-race` and `coherence` checks, which share one model of memory order.

Before a launch, `static` recovers what each access was in the source, and `accessors` packs that.
During it, `order` and `releases` keep what happens before what, the two histories keep each dword's
last accesses as `stamps`, `conflicts` holds a new access against those, and `diagnosis` says why.
"""

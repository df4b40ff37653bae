"""The kinds of decision that are made only once for a pull request, in a module for each feature.

A decision is stored as a `DecisionRecord`: an id, an outcome and some strings. Only this package knows what
those mean. An instance of a class here names one decision, and converts its value to and from that record.
The ids, outcomes and details are a stored format: never change them. All kinds share one table, so a new
kind needs an id that no other can have.
"""

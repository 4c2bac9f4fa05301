"""The one text matcher, for every text grader and policy rule.

What is required is found strictly, and what is forbidden is sought broadly.
"""

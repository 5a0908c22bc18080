"""Python, JavaScript and Java. They share one plan, and each has a template that scores it and a way to spell it."""

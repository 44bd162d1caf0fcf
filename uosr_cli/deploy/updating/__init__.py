"""`update`: fitting a rejector again, with labelled traffic."""

"""Steps that several families of methods share."""

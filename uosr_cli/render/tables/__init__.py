"""The `Grid` table model, its text formats, and tables that several views share."""

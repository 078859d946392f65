"""Topic and skill pages, synthesized line by line from statements."""

"""Built-in tasks and the Gymnasium adapter. `catalogue.make_task` builds any of them."""

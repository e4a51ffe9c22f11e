"""Reading a log while it is being written. Events are named as the batch reader names them."""

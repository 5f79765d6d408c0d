# What operators' files say of their links and steps, and the readers of those files.

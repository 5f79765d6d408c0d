# What users' own tests link.

"""The Array API's functions and methods that are not ops."""

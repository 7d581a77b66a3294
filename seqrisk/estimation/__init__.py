"""What all label-free methods share: evidence in, statistics that add, and a result out."""

"""Table certificates, which are constant on each cell of a tree that grows where the proof needs it."""

"""What the rows mean. A study is a matrix, a design and a coding."""

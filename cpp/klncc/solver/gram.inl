// Stores the last columns of a Gram matrix, which have a lane each, and their mirror image.
template <class T>
void store_block(const Lane* sums, Span columns, T* values, Index stride) {
  store_symmetric(sums->value, {0, columns.end}, columns, values, stride);
}

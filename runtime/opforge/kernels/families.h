// The kernel families, on whichever device the tensors are. These functions trust their
// caller, the dispatcher, that devices agree and that outputs may be written.
#pragma once

#include "opforge/kernels/combiner.h"
#include "opforge/kernels/edge.h"
#include "opforge/kernels/kernel.h"

namespace opforge::kernels {

// ---- Map. Sources broadcast to the sinks, which all have the same elements.

void map(const BoundKernel& kernel, Sources sources, Sinks sinks);

// Converts where the dtypes differ, and keeps the bits where they do not.
void copy(const Tensor& to, const Tensor& from);
// Of positions, into int64.
void copy(const Tensor& to, const Source& from);

// The same, into new contiguous memory.
Tensor dense_copy(const Tensor& from, DType dtype);

// The tensor itself if it has that dtype, and else such a copy.
Tensor converted(const Tensor& from, DType dtype);

// to += from, for floats.
void accumulate(const Tensor& to, const Tensor& from);

// ---- Reduce. `result` broadcasts to `elements`; the axes along which it does are reduced.

// The dtype in which a reduction runs.
DType accumulator_type(Combiner combiner, DType values);

// Of the one output of `kernel`.
void reduce(Combiner combiner, const BoundKernel& kernel, Sources sources, const Shape& elements,
            const Tensor& result);

void reduce(Combiner combiner, Source values, const Shape& elements, const Tensor& result);

// Where along the reduced axes the first NaN lies, or else the first extreme. `result` is int64 and
// has the rank of the values. False, with nothing written, unless they lie in rows on the CPU.
bool try_search(Combiner combiner, const Source& values, const Tensor& result);

// ---- Rows. `kept` is `elements` with size 1 on the axes along which a row runs.

// A sink that is smaller than what the program gives it gets the sums over the axes that it lacks.
void rows(const BoundKernel& program, Sources sources, Sinks sinks, const Shape& elements,
          const Shape& kept, Device device);

// ---- Scan.

// The running sums or products of `values`, broadcast to `out`, from either end of an axis.
void scan(Combiner combiner, const Tensor& values, int axis, bool reversed, const Tensor& out);

// ---- Move. The kernels copy bits, and exist once per element size.

// out[c] = in[start + c], with `edge` deciding what lies outside. Both have one dtype.
void window(const Tensor& out, const Tensor& in, const Ints& start, Edge edge, Scalar fill);

void fill(const Tensor& out, Scalar value);

// The inputs one after the other along `axis`, converted to the output's dtype.
void join(const Tensor& out, std::span<const Tensor> inputs, int axis);

// ---- Index. `index` is int64, and picks places along `axis` of `table`. It broadcasts to the
// elements, and so does the table on its other axes.

// For gather and scatter, from any integers: a negative one counts from the end. One that is out of
// range is an IndexError, on CUDA at the next synchronization. It may give `indices` back.
Tensor checked_indices(const Tensor& indices, int64_t size);

// An index outside the table gives 0. `out` has the table's dtype.
void gather(const Tensor& out, const Tensor& table, int axis, const Tensor& index);

// These write each of `values`, which has the shape of the elements, in row-major order. The table
// has that shape too, but for the axis. An index outside it is skipped.
void scatter(const Tensor& table, int axis, const Tensor& index, const Tensor& values);
// The table's dtype is one in which sums accumulate.
void scatter_add(const Tensor& table, int axis, const Tensor& index, const Tensor& values);

// The same with indices that are not checked yet, which saves a pass over them. They give false
// unless that works out, and what they have written by then is to be thrown away.
bool try_gather(const Tensor& out, const Tensor& table, int axis, const Tensor& indices);
bool try_scatter(const Tensor& table, int axis, const Tensor& indices, const Tensor& values);
bool try_scatter_add(const Tensor& table, int axis, const Tensor& indices, const Tensor& values);

// Whether trying can work out at all.
bool can_try(const Tensor& indices);

}  // namespace opforge::kernels

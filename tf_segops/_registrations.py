"""Imports the modules that only register something: gradients, stock forms and hooks."""
# ruff: noqa: F401

import tf_segops._gather.gradient
import tf_segops._gather.portable
import tf_segops._lookup.gradient
import tf_segops._lookup.portable
import tf_segops._runtime.commit
import tf_segops._runtime.vectorize
import tf_segops._segments.gradients
import tf_segops._segments.higher_gradients
import tf_segops._segments.portable
import tf_segops._sparse.gradients
import tf_segops._sparse.portable
import tf_segops._tables.merging

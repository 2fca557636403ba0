/* Ops register themselves on load, and Python needs only these entry points. */
{
  global: PyInit_*; segops_*;
  local: *;
};

// tf_segops._eager: a DirectOp on Python's eager tensors.
#include <pybind11/pybind11.h>

#include "cc/adapters/eager/direct_op.h"
#include "tensorflow/c/eager/tfe_context_internal.h"
#include "tensorflow/c/eager/tfe_tensorhandle_internal.h"

// From tensorflow/python/eager, whose headers need NumPy's.
bool EagerTensor_CheckExact(const PyObject* object);
TFE_TensorHandle* EagerTensor_Handle(const PyObject* object);
PyObject* EagerTensorFromHandle(TFE_TensorHandle* handle, bool is_packed);

namespace segops {
namespace {

namespace py = pybind11;

PyObject* kernel_error;

class Inputs {
 public:
  explicit Inputs(const tf::EagerContext& context) : context_(context) {}

  // False for anything that the runtime would have to convert or move.
  bool Add(const tf::OpDef::ArgDef& argument, py::handle value) {
    if (IsList(argument)) {
      if (!PyList_CheckExact(value.ptr())) return false;
      for (py::handle item : py::reinterpret_borrow<py::list>(value)) {
        if (!AddOne(item.ptr())) return false;
      }
    } else if (!AddOne(value.ptr())) {
      return false;
    }
    signature.push_back(tf::DT_INVALID);
    return true;
  }

  Signature signature;
  absl::InlinedVector<Operand, 8> operands;

 private:
  bool AddOne(PyObject* value) {
    if (PyLong_CheckExact(value)) {
      int overflow;
      const int64_t number = PyLong_AsLongLongAndOverflow(value, &overflow);
      operands.emplace_back(static_cast<int32_t>(number));
      signature.push_back(tf::DT_INT32);
      return overflow == 0 && number == static_cast<int32_t>(number);
    }
    if (!EagerTensor_CheckExact(value)) return false;
    tf::ImmediateExecutionTensorHandle* any = tf::unwrap(EagerTensor_Handle(value));
    if (!tf::TensorHandle::classof(any)) return false;  // It is on a custom device.
    tf::TensorHandle* handle = tf::TensorHandleFromInterface(any);
    operands.emplace_back(handle);
    signature.push_back(handle->dtype);
    return IsOnHost(context_, *handle);
  }

  const tf::EagerContext& context_;
};

py::object ToPython(tf::EagerContext& context, tf::Tensor& tensor) {
  // A null device stands for the host's memory.
  tf::TensorHandle* handle =
      tf::TensorHandle::CreateLocalHandle(std::move(tensor), nullptr, context.HostCPU(), &context);
  PyObject* result = EagerTensorFromHandle(tf::wrap(handle), false);
  if (result == nullptr) throw py::error_already_set();
  return py::reinterpret_steal<py::object>(result);
}

// As the runtime gives them: None, the one output, or a list of outputs. Each may be a list.
py::object Results(tf::EagerContext& context, const tf::OpDef& def,
                   const DirectOp::Instance& instance, Tensors& outputs) {
  const auto result_for = [&](const tf::OpDef::ArgDef& argument) -> py::object {
    const auto [first, end] = instance.output_ranges.at(argument.name());
    if (!IsList(argument)) return ToPython(context, outputs[first]);
    py::list items;
    for (int i = first; i < end; ++i) items.append(ToPython(context, outputs[i]));
    return items;
  };
  if (def.output_arg_size() == 0) return py::none();
  if (def.output_arg_size() == 1) return result_for(def.output_arg(0));
  py::list results;
  for (const auto& argument : def.output_arg()) results.append(result_for(argument));
  return results;
}

py::object Run(DirectOp& op, const py::capsule& context_handle, std::string_view scope,
               const py::tuple& arguments) {
  const auto declined = [] { return py::reinterpret_borrow<py::object>(Py_NotImplemented); };
  tf::EagerContext& context =
      *tf::ContextFromInterface(tf::unwrap(context_handle.get_pointer<TFE_Context>()));
  const int count = arguments.size();
  if (count != op.def().input_arg_size() || !RunsOnHost(context, scope)) return declined();
  Inputs inputs(context);
  for (int i = 0; i < count; ++i) {
    if (!inputs.Add(op.def().input_arg(i), arguments[i])) return declined();
  }
  const DirectOp::Instance* instance = op.InstanceFor(context, inputs.signature);
  if (instance == nullptr) return declined();

  Tensors outputs;
  absl::Status status;
  {
    const py::gil_scoped_release unlocked;
    status = RunKernel(context, *instance->kernel, inputs.operands, &outputs);
  }
  if (status.ok()) return Results(context, op.def(), *instance, outputs);
  const py::bytes message(status.message());
  PyErr_SetObject(kernel_error, py::make_tuple(status.raw_code(), message).ptr());
  throw py::error_already_set();
}

std::unique_ptr<DirectOp> Parse(std::string_view serialised) {
  tf::NodeDef node;
  const tf::OpDef* def;
  if (!node.ParseFromString(serialised) ||
      !tf::OpRegistry::Global()->LookUpOpDef(node.op(), &def).ok()) {
    throw py::value_error("node must be a serialised NodeDef of a registered op");
  }
  return std::make_unique<DirectOp>(*def, std::move(node));
}

}  // namespace

PYBIND11_MODULE(_eager, module) {
  kernel_error = PyErr_NewException("tf_segops._eager.KernelError", nullptr, nullptr);
  module.attr("KernelError") = py::handle(kernel_error);
  py::class_<DirectOp>(module, "DirectOp", py::module_local())
      .def(py::init(&Parse))
      .def("run", &Run);
}

}  // namespace segops

#pragma once

#include <memory>
#include <sstream>
#include <string>
#include <utility>

namespace segops {

class [[nodiscard]] Status {
 public:
  // Numbered as in Abseil, so that adapters convert by a cast.
  enum class Code {
    kOk = 0,
    kInvalidArgument = 3,
    kOutOfMemory = 8,
    kFailedPrecondition = 9,
    kUnimplemented = 12,
  };

  Status() = default;
  Status(Code code, std::string message)
      : error_(std::make_unique<Error>(Error{code, std::move(message)})) {}

  bool ok() const { return error_ == nullptr; }
  Code code() const { return ok() ? Code::kOk : error_->code; }
  // Only for a status that is not ok.
  const std::string& message() const { return error_->message; }

 private:
  struct Error {
    Code code;
    std::string message;
  };
  std::unique_ptr<Error> error_;
};

template <class... Parts>
[[gnu::cold, gnu::noinline]] std::string Concat(const Parts&... parts) {
  std::ostringstream text;
  (text << ... << parts);
  return text.str();
}

template <class... Parts>
[[gnu::cold]] Status InvalidArgument(const Parts&... parts) {
  return {Status::Code::kInvalidArgument, Concat(parts...)};
}

#define SEGOPS_TRY(...)                                                          \
  do {                                                                           \
    if (::segops::Status status_ = (__VA_ARGS__); !status_.ok()) return status_; \
  } while (false)

}  // namespace segops

// Shared libraries that are opened at run time, so that building needs no toolkit.
#pragma once

#include <span>
#include <string>

namespace rushlight {

/// It stays open for the life of the process.
class Library {
 public:
  /// Opens the first of the candidates that loads. Throws the loader's complaint if none does.
  explicit Library(std::span<const std::string> candidates);
  explicit Library(const std::string& name) : Library({&name, 1}) {}

  /// False in a program that is linked with -static.
  static bool is_possible();

  /// Opens a file from this library's folder, if it is there, so that the loader knows it by name.
  void preload_neighbour(const std::string& file) const;

  [[nodiscard]] bool has(const char* name) const;
  /// Throws if the library has no such function.
  template <class Function>
  Function* find(const char* name) const {
    return reinterpret_cast<Function*>(address_of(name));
  }

 private:
  void* address_of(const char* name) const;

  void* handle_ = nullptr;
  std::string name_;
};

// An API is a list of X(name, function type) and a list of X(our name, its name, value).
// A test holds both lists against the API's own headers.
#define RUSHLIGHT_API_FUNCTION(name, ...) \
  std::add_pointer_t<__VA_ARGS__> name = library.find<__VA_ARGS__>(#name);
#define RUSHLIGHT_API_CONSTANT(name, official_name, value) inline constexpr int name = value;

}  // namespace rushlight

// Registers tests, runs them, and reports what a failed expectation saw.
#pragma once

#ifdef __clang__
#pragma clang diagnostic ignored "-Woverloaded-shift-op-parentheses" // see Operand
#endif

#include "../../common.cuh"

#include <sys/wait.h>
#include <sstream>

namespace tests {

// A sanitizer needs more address space than the tests of limits allow, and no threads in a fork.
#if defined(__SANITIZE_ADDRESS__) || defined(__SANITIZE_THREAD__)
constexpr bool is_sanitized = true;
#else
constexpr bool is_sanitized = false;
#endif

struct Test {
    std::string name;
    std::function<void()> body;
};

struct Skip {}; // thrown by a test that cannot run here

template <class A, class B>
using Pairs = std::vector<std::pair<A, B>>;

inline std::vector<Test> all_tests;

inline void add(const std::string& name, const std::function<void()>& body) {
    all_tests.push_back({name, body});
}

// Runs add_tests() before main.
struct Group {
    explicit Group(void (*add_tests)()) { add_tests(); }
};

// The values that the current expectation has compared.
inline thread_local std::string seen;

template <class T, class = void>
constexpr bool is_range = false;
template <class T>
constexpr bool is_range<T, std::void_t<decltype(std::begin(std::declval<const T&>()))>> = true;

template <class T>
std::string shown(const T& value) {
    if constexpr (std::is_convertible_v<T, std::string_view> && !std::is_null_pointer_v<T>) {
        return geo::join('"', std::string_view(value).substr(0, 2000), '"');
    } else if constexpr (std::is_arithmetic_v<T>) {
        return geo::join(+value);
    } else if constexpr (is_range<T>) {
        std::string text;
        for (const auto& item : value) text += text.size() < 500 ? ' ' + shown(item) : "";
        return '{' + text + " }";
    } else {
        return "?";
    }
}

// The left side of a comparison. `Capture() << a == b` groups as `(Capture() << a) == b`.
template <class A>
struct Operand {
    const A& a;

    operator bool() const { return bool(a); }
    template <class B>
    bool noted(bool holds, const char* relation, const B& b) const {
        if (!holds) seen += geo::join("\n      it is ", shown(a), ' ', relation, ' ', shown(b));
        return holds;
    }
#pragma GCC diagnostic push
#pragma GCC diagnostic ignored "-Wsign-compare" // a literal arrives here as an int
    // clang-format off
    template <class B> bool operator==(const B& b) const { return noted(a == b, "==", b); }
    template <class B> bool operator!=(const B& b) const { return noted(a != b, "!=", b); }
    template <class B> bool operator<(const B& b) const { return noted(a < b, "<", b); }
    template <class B> bool operator<=(const B& b) const { return noted(a <= b, "<=", b); }
    template <class B> bool operator>(const B& b) const { return noted(a > b, ">", b); }
    template <class B> bool operator>=(const B& b) const { return noted(a >= b, ">=", b); }
    // clang-format on
#pragma GCC diagnostic pop
};

struct Capture {
    Capture() { seen.clear(); }
    template <class A>
    Operand<A> operator<<(const A& a) const {
        return {a};
    }
};

inline void expect(bool holds, const char* claim, const char* file, int line) {
    if (!holds) throw std::logic_error(geo::join(file, ':', line, ": expected ", claim, seen));
}

// NOLINTNEXTLINE(bugprone-macro-parentheses): the comparison must take the Capture as its operand
#define EXPECT(...) tests::expect(tests::Capture() << __VA_ARGS__, #__VA_ARGS__, __FILE__, __LINE__)

inline bool contains(const std::string& text, const std::string& part) {
    seen = "\n      the text is " + shown(text);
    return text.find(part) != std::string::npos;
}

inline bool is_near(double value, double wanted, double tolerance) {
    seen = geo::join("\n      it is ", value, ", against ", wanted);
    return std::abs(value - wanted) <= tolerance;
}

// The text of the geo::Error that `work` throws, or nothing.
inline std::string error_of(const std::function<void()>& work) {
    try {
        work();
    } catch (const geo::Error& error) {
        return error.what();
    }
    return "";
}

// Whether work() returns in the child of a fork, and within half a minute.
inline bool passes_in_a_fork(const std::function<void()>& work) {
    const pid_t child = fork();
    if (child == 0) {
        alarm(30);
        try {
            work();
        } catch (const std::exception& error) {
            std::fprintf(stderr, "      in the child: %s\n", error.what());
            _exit(1);
        }
        _exit(0);
    }
    int status = -1;
    waitpid(child, &status, 0);
    return status == 0;
}

// Runs those whose names contain one of the texts in `filter`, which have | between them. Returns
// the exit status.
inline int run_tests(const std::string& filter) {
    int passed = 0, failed = 0, skipped = 0;
    for (const Test& test : all_tests) {
        bool is_wanted = filter.empty();
        std::istringstream texts(filter);
        for (std::string text; std::getline(texts, text, '|');)
            is_wanted = is_wanted || contains(test.name, text);
        if (!is_wanted) continue;
        try {
            const auto start = std::chrono::steady_clock::now();
            test.body();
            const std::chrono::duration<double> time = std::chrono::steady_clock::now() - start;
            std::printf("ok    %5.1f s  %s\n", time.count(), test.name.c_str());
            ++passed;
        } catch (const Skip&) {
            ++skipped;
        } catch (const std::exception& error) {
            std::printf("FAIL  %s\n      %s\n", test.name.c_str(), error.what());
            ++failed;
        }
        std::fflush(stdout);
    }
    std::printf("%d passed, %d failed, %d skipped\n", passed, failed, skipped);
    return failed == 0 ? 0 : 1;
}

} // namespace tests

// A constant array, whatever its length.
#pragma once

namespace opsmith {

template <class T> struct List {
    const T* items = nullptr;
    int count = 0;

    constexpr List() = default;
    constexpr List(const T* items, int count) : items(items), count(count) {}
    template <int N> constexpr List(const T (&array)[N]) : items(array), count(N) {}
    constexpr const T* begin() const { return items; }
    constexpr const T* end() const { return items + count; }
    constexpr const T& operator[](int position) const { return items[position]; }
};

} // namespace opsmith

// Adaptive quadrature as a recursion over futures: an interval that is not yet accurate enough is
// halved, and each half is a call to another rank. Run it with `tailrace launch -n 3`.

#include <cmath>
#include <cstdio>
#include <tailrace/call.hpp>
#include <tailrace/when.hpp>

namespace {

constexpr tailrace::Remote<double(double, double)> integral("integral");

/// A narrow resonance, whose whole area is 1.
double line_shape(double energy) {
  constexpr double width = 0.01;
  return width / M_PI / (energy * energy + width * width);
}

double simpson(double from, double to) {
  return (to - from) / 6 * (line_shape(from) + 4 * line_shape((from + to) / 2) + line_shape(to));
}

}  // namespace

int main() {
  tailrace::Node node;
  auto world = tailrace::Group::world(node);
  tailrace::Calls calls(world);

  calls.define(integral, [&](double from, double to) -> tailrace::Future<double> {
    const double middle = (from + to) / 2;
    const double finer = simpson(from, middle) + simpson(middle, to);
    if (std::abs(finer - simpson(from, to)) < 1e-9) co_return finer;

    auto halves = when_all(calls.call((world.rank() + 1) % world.size(), integral, from, middle),
                           calls.call((world.rank() + 2) % world.size(), integral, middle, to));
    auto [left, right] = (co_await halves).value();
    co_return left.value() + right.value();
  });

  if (world.rank() == 0) {
    std::printf("area from -1 to 2: %.6f\n", calls.call(0, integral, -1, 2).get().value());
  }
  calls.finish().value();
}

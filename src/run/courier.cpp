#include "run/courier.hpp"

#include <fmt/core.h>

#include "os/text.hpp"
#include "run/control.hpp"

namespace tailrace::runner {

Courier::Courier(detail::Holder& holder, detail::Tree& tree, Console& console)
    : holder_(holder), tree_(tree), console_(console) {
  holder.set_bell(bell_);
  collect();
}

void Courier::collect() {
  for (const detail::Edition& edition : holder_.held()) {
    if (edition.stamp <= known_[edition.name]) continue;
    known_[edition.name] = edition.stamp;
    if (edition.size > size_limit) {
      console_.say(
          fmt::format("warning: the persistent buffer {} is over {}, so other hosts do not get it",
                      text::quoted(edition.name), text::bytes(size_limit)));
      continue;
    }
    tree_.report(pack<Report>(Offered{edition.name, edition.stamp, detail::flatten(edition)}));
  }
}

void Courier::deliver(const std::string& edition) {
  if (edition.empty()) return;
  collect();  // A version that was published here meanwhile must not be taken for this one.
  const detail::Edition next = detail::unflatten(edition);
  if (next.stamp <= known_[next.name]) return;
  known_[next.name] = next.stamp;
  holder_.adopt(next);
}

}  // namespace tailrace::runner

#include "run/courier.hpp"

#include <fmt/core.h>

#include "os/process.hpp"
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
    try {
      if (edition.size > size_limit) throw Error("it is over " + text::bytes(size_limit));
      tree_.report(pack<Report>(Offered{edition.name, edition.stamp, detail::flatten(edition)}));
    } catch (const std::exception& error) {
      console_.say(fmt::format("warning: other hosts do not get the persistent buffer {}: {}",
                               text::quoted(edition.name), error.what()));
    }
  }
}

void Courier::deliver(const std::string& edition) {
  if (edition.empty()) return;
  collect();  // A version that was published here meanwhile must not be taken for this one.
  try {
    const detail::Edition next = detail::unflatten(edition);
    if (next.stamp <= known_[next.name]) return;
    known_[next.name] = next.stamp;
    holder_.adopt(next);
  } catch (const std::exception& error) {
    console_.say(fmt::format("[{}] warning: cannot take a persistent buffer from the run: {}",
                             os::host_name(), error.what()));
  }
}

}  // namespace tailrace::runner

#include <tailrace/request.hpp>

#include "bindings.hpp"
#include "message.hpp"
#include "node.hpp"
#include "pending.hpp"

namespace tailrace::python {
namespace {

Pending begin_request(Requester& requester, py::handle message, py::handle timeout,
                      std::uint32_t retries, double retry_after) {
  const Deadline deadline = deadline_of(timeout);
  const Retry retry{retries, duration_of(retry_after, "retry_after")};
  Departure departure(message);
  return {unlocked([&] {
            return async_request(requester, std::move(departure.message), deadline, retry);
          }),
          [](Result<Message>& reply) { return wrap(std::move(*reply)); }};
}

py::tuple receive_request(Replier& replier, py::handle timeout) {
  Result<Request> got =
      wait(deadline_of(timeout), [&](Deadline soon) { return replier.receive(soon); });
  check(got);
  const py::object message = wrap(std::move(got->message));
  return py::make_tuple(std::move(*got), message);
}

void reply(Request& request, py::handle message) {
  Departure departure(message);
  // Moved out under the GIL, so that of two threads only one can answer.
  Request own = std::move(request);
  check(unlocked([&] { return own.reply(std::move(departure.message)); }));
}

}  // namespace

void bind_requests(py::module_& module) {
  py::class_<Requester>(module, "Requester")
      .def(py::init(
          [](Node& node, const std::string& address, std::size_t window, std::size_t per_server) {
            return unlocked([&] { return new Requester(node, address, {window, per_server}); });
          }))
      .def("begin", begin_request)
      .def("wait_for_servers",
           [](Requester& requester, std::size_t count, py::handle timeout) {
             check(wait(deadline_of(timeout),
                        [&](Deadline soon) { return requester.wait_for_servers(count, soon); }));
           })
      .def("close", [](Requester& requester) { unlocked([&] { requester.close(); }); })
      .def("stats", [](Requester& requester) {
        const RequesterStats s = requester.stats();
        return numbers({s.requests, s.replies, s.retries, s.late, s.pending, s.servers});
      });

  py::class_<Request>(module, "Request")
      .def("reply", reply)
      .def("refuse", [](Request& request, const std::string& reason) { request.refuse(reason); });

  py::class_<Replier>(module, "Replier")
      .def(py::init([](Node& node, const std::string& address, std::size_t window) {
        return unlocked([&] { return new Replier(node, address, window); });
      }))
      .def("receive", receive_request)
      .def("close",
           [](Replier& replier, py::handle timeout) {
             const Deadline deadline = deadline_of(timeout);
             const Result<> closed = unlocked([&] { return replier.close(deadline); });
             if (closed.status() != Status::closed) check(closed);
           })
      .def("fileno", &Replier::descriptor)
      .def("stats", [](Replier& replier) {
        const ReplierStats s = replier.stats();
        return numbers({s.requests, s.replies, s.undelivered, s.clients});
      });
}

}  // namespace tailrace::python

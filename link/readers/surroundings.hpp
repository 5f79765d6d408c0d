#pragma once

#include "ringfault/link/readers/input/line.hpp"
#include "ringfault/link/readers/places.hpp"

namespace ringfault::readers {

// The port and the time that a tool's output is about.
struct Place {
  bool operator==(const Place&) const = default;

  PortName port;
  // The name that stands in for a device's, such as a file's name in the output of `head`.
  std::string stem;
  Stamp stamp;
};

// What the text around a tool's output says about its port and its time. That text is the file's
// name, the prompts and headings above the output, and what pdsh or grep put in front of a line.
class Surroundings {
 public:
  Surroundings(const std::filesystem::path& path, Calendar& calendar);

  const FileHints& hints() const { return hints_; }
  // The host that the last prompt or heading named.
  const std::string& host() const { return context_.host; }
  // The device that the last command asked about, if any.
  const std::string& commanded_device() const { return commanded_device_; }
  // The port that the prompts, the headings and the file's name give.
  PortName port() const;
  Stamp time();
  // The port and the time, with what is in front of the current line.
  Place place();
  // Whether a time was taken from a file's name that has only a date.
  bool assumed_midnight() const { return assumed_midnight_; }

  // Sets the device for all of the lines that follow.
  void set_device(std::string_view device);
  // These hold for the current line or JSON document only.
  void set_line(std::string_view prefix, std::optional<Stamp> stamp, std::string device = {});
  void set_line_device(std::string device) { line_port_.device = std::move(device); }
  void set_line_port(PortName port) { line_port_ = std::move(port); }

  // Returns true if the line is a command, with or without a prompt.
  bool take_command(const Line& line);
  // Takes the host, the device and the time that the line names, if any.
  void take_heading(const Line& line);

 private:
  Calendar& calendar_;
  FileHints hints_;
  PortName context_;
  std::string heading_;
  std::optional<Stamp> context_stamp_, line_stamp_;
  std::string line_prefix_, commanded_device_;
  PortName line_port_;
  bool assumed_midnight_ = false;
};

}  // namespace ringfault::readers

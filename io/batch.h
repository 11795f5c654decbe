// The meshes below a directory, each with its outputs.
#pragma once

#include "task.h"

namespace io {

class Batch {
public:
    struct Options {
        std::vector<std::string> formats = {".obj"};
        uint32_t shard = 0, shard_count = 1;
        bool skips_existing = false;
    };

    std::vector<Task> tasks; // of this shard, and not done yet
    Plan plan;               // of all shards, since they write to one directory

    // Each task is like the `model`, whose command names the directories.
    Batch(const Task& model, const Options& options) : command_(model.command) {
        const Command& command = command_;
        std::error_code missing;
        if (command.outputs.size() != 1 || options.formats.empty())
            throw UsageError("a directory needs one -o DIRECTORY");
        if (!command.trace.empty()) throw UsageError("--trace takes one mesh, not a directory");
        if (fs::equivalent(command.input, command.outputs[0], missing))
            throw UsageError("the outputs need a directory of their own");
        Plan::refuse_unwritable("-");
        find_meshes();
        for (size_t i = 0; i < meshes_.size(); ++i) {
            Task task = task_for(meshes_[i], model, options.formats);
            task.add_to(plan);
            if (i % options.shard_count != options.shard) continue;
            const bool is_skipped = options.skips_existing && task.is_done();
            if (!is_skipped) tasks.push_back(std::move(task));
            done_before_ += size_t(is_skipped);
        }
        plan.refuse_clashes();
        for (const Task& task : tasks) {
            make_folder(fs::path(task.command.outputs[0]).parent_path());
            task.refuse_unwritable(plan);
        }
    }

    // Prints the last line, or throws it.
    void conclude(size_t failed) const {
        std::string text = failed > 0 ? join(failed, " of ", tasks.size(), " meshes failed")
                                      : join(tasks.size(), " meshes done");
        if (done_before_ > 0) text += join(", ", done_before_, " were there already");
        if (left_out_ > 0) text += join(", ", left_out_, " other entries left out");
        if (unreadable_ > 0) text += join(", ", unreadable_, " folders could not be read");
        if (failed + unreadable_ > 0) throw file_error(command_.input, 0, text);
        command_.say(text);
    }

private:
    // Links come last, so that a folder is found under its own name first.
    void find_meshes() {
        std::error_code missing;
        seen_ = {fs::weakly_canonical(command_.input, missing)};
        for (folders_ = {{false, ""}}; !folders_.empty();)
            list(folders_.extract(folders_.begin()).value().second);
        if (meshes_.empty())
            throw file_error(command_.input, 0,
                             "there is no mesh here; the formats are" + cuacd_formats().inputs());
        std::sort(meshes_.begin(), meshes_.end());
        for (const fs::path& mesh : meshes_) ++stems_[fs::path(mesh).replace_extension()];
    }
    void list(const fs::path& folder) {
        const fs::path whole = command_.input / folder;
        std::error_code cause;
        if (!folder.empty() && fs::equivalent(whole, command_.outputs[0], cause))
            return leave_out(folder, "it holds the outputs");
        if (!folder.empty() && !seen_.insert(fs::weakly_canonical(whole, cause)).second)
            return leave_out(folder, "it links to a folder that is read already");
        std::set<fs::path> names;
        for (fs::directory_iterator entry(whole, cause), end; !cause && entry != end;
             entry.increment(cause))
            names.insert(entry->path().filename());
        if (cause) {
            std::fprintf(stderr, "%s: cannot read: %s\n", whole.c_str(), cause.message().c_str());
            ++unreadable_;
        }
        for (const fs::path& name : names) sort_in(folder / name);
    }
    // A link that leads nowhere counts as a mesh, and so is reported as a failure.
    void sort_in(const fs::path& entry) {
        const fs::path whole = command_.input / entry;
        std::error_code missing;
        if (fs::is_directory(whole, missing)) {
            folders_.emplace(fs::is_symlink(whole, missing), entry);
        } else if (starts_with(entry.filename().string(), "._")) {
            leave_out(entry, "it holds macOS's notes on another file");
        } else if (cuacd_formats().reader(extension_of(entry.string())) == nullptr) {
            leave_out(entry, "it is in no format that is read");
        } else if (fs::is_other(whole, missing)) {
            leave_out(entry, "it is no regular file");
        } else {
            meshes_.push_back(entry);
        }
    }
    void leave_out(const fs::path& entry, const char* cause) {
        ++left_out_;
        command_.say(join("left out ", entry.string(), ": ", cause));
    }

    // Two meshes that differ only in their extensions keep them.
    Task task_for(const fs::path& mesh, Task task, const std::vector<std::string>& formats) const {
        const fs::path stem = fs::path(mesh).replace_extension();
        const bool keeps_extension =
            stems_.at(stem) > 1 || cuacd_formats().reader(extension_of(stem.string())) != nullptr;
        task.key = mesh.string();
        task.command.input = (command_.input / mesh).string();
        task.command.json = true;
        task.command.outputs.clear();
        for (const std::string& format : formats)
            task.command.outputs.push_back(
                (command_.outputs[0] / (keeps_extension ? mesh : stem)).string() + format);
        return task;
    }

    const Command& command_;
    std::set<std::pair<bool, fs::path>> folders_; // still to be listed: whether a link, and which
    std::set<fs::path> seen_;
    std::vector<fs::path> meshes_; // as all paths here, from the input directory
    std::map<fs::path, size_t> stems_;
    size_t done_before_ = 0, left_out_ = 0, unreadable_ = 0;
};

} // namespace io

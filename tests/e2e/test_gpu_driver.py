"""A GPU driver that hangs, crashes, comes late or talks nonsense; its verdicts; and resetting a GPU."""

import os
import signal

import psutil
import pytest

from cluster import until_exists
from containers import until_logged
from machine import GB, eventually
from test_gpu_health import raise_xid, set_aside, started

pytestmark = pytest.mark.cluster(gpus="H100:80GB:3", own_agent=False)


def monitors(cluster) -> list[psutil.Process]:
    return [each for each in cluster.processes("inspan-gpu") if each.cmdline()[-1:] == ["monitor"]]


def users_of_nvml(cluster) -> list[str]:
    maps = cluster.of_each_process(lambda each: (each.name(), str(each.memory_maps())))
    return [name for name, mapped in maps if "libnvidia-ml" in mapped]


def restart_agent(cluster) -> None:
    cluster.kill_agent()
    eventually(lambda: cluster.node()["status"] == "unknown")
    cluster.start_agent()
    eventually(lambda: cluster.node()["status"] != "unknown")


def fake_nvidia_smi(cluster, script: str) -> None:
    (folder := cluster.root / "smi").mkdir(exist_ok=True)
    (folder / "nvidia-smi").write_text(f"#!/bin/sh\n{script}\n")
    (folder / "nvidia-smi").chmod(0o755)
    cluster.daemon_env["PATH"] = f"{folder}:{cluster.env['PATH']}"


def test_a_hung_card_is_set_aside_alone_and_its_job_moves_while_the_node_takes_orders(cluster):
    assert users_of_nvml(cluster) == ["inspan-gpu"]
    bystander, _ = started(cluster)
    run, device = started(cluster)
    cluster.set_gpu(device["uuid"], "hang")
    cluster.cli("run", "--gpu", "1", "--", "true")
    assert eventually(lambda: set_aside(cluster)).keys() == {device["index"]}
    assert cluster.node()["status"] == "running"
    (job,) = cluster.until(run, "done")["jobs"]
    assert job["attempts"] == 2 and job["devices"][0]["uuid"] != device["uuid"]
    assert set_aside(cluster) == {device["index"]: "the driver has stopped answering about it"}
    assert cluster.show(bystander)["jobs"][0]["attempts"] == 1
    assert cluster.gpu_figures(bystander)[-1] == (0, 0)
    assert "node.silent" not in cluster.cli("event").stdout
    assert f"GPU {device['index']} has a fault: the driver has stopped answering" in cluster.daemon_log()

    # The next agent keeps the card among the node's, so a run that needs it waits and is not refused.
    restart_agent(cluster)
    assert (len(cluster.node()["gpus"]), list(set_aside(cluster))) == (3, [device["index"]])
    cluster.cli("stop", "-y", bystander)
    every = cluster.submit("true", resources={"gpu": 3})
    reset = ["node", "reset", cluster.node()["name"], "--gpu", str(device["index"])]
    assert f"GPU {device['index']} is out of service" in cluster.cli(*reset, code=1).stderr
    cluster.set_gpu(device["uuid"], "")
    assert "was not reset, since nvidia-smi is not on" in cluster.cli(*reset).stdout
    cluster.until(every, "done")


def test_a_stall_of_the_whole_driver_ends_no_job_and_passes_by_itself(cluster):
    run, device = started(cluster)
    for uuid in cluster.gpu_uuids():
        cluster.set_gpu(uuid, "hang")
    eventually(lambda: len(set_aside(cluster)) == 3)
    eventually(lambda: cluster.gpu_figures(run)[-1] == (None, None), "a sample that does not pass old figures off")
    assert "returns by itself" in cluster.cli("node", "resume", cluster.node()["name"], "--gpu", "0", code=1).stderr
    waiting = cluster.submit("true", resources={"gpu": 1})
    assert "does not answer" in cluster.json("why", waiting)["reasons"][0]["message"]
    for uuid in cluster.gpu_uuids():
        cluster.set_gpu(uuid, "")
    cluster.until(waiting, "done")
    eventually(lambda: not set_aside(cluster))
    assert (cluster.show(run)["status"], cluster.show(run)["jobs"][0]["attempts"]) == ("running", 1)


def test_a_job_that_fails_on_a_silent_card_is_not_blamed(cluster):
    run, device = started(cluster)
    cluster.set_gpu(device["uuid"], "hang")
    cluster.touch("fail")
    assert cluster.until(run, "done")["jobs"][0]["attempts"] == 2


def test_a_card_that_hangs_from_the_start_is_offered_once_it_answers(cluster, make_cluster):
    fresh = make_cluster(gpus="H100:80GB:3")
    fresh.set_gpu(cluster.gpu_uuids()[1], "hang")
    fresh.start()
    assert [gpu["index"] for gpu in fresh.node()["gpus"]] == [0, 2]
    assert "GPU 1 does not answer, so it is not offered: a call to the driver has not returned" in str(fresh.node())
    run, _ = started(fresh)
    fresh.set_gpu(cluster.gpu_uuids()[1], "")
    eventually(lambda: fresh.node()["available"]["gpus"] == 2)
    assert fresh.node()["gpus"][0]["links"] == cluster.node()["gpus"][0]["links"]
    assert fresh.show(run)["status"] == "running" and "does not answer" not in str(fresh.node())


def test_a_driver_that_comes_late_is_found_without_a_restart(make_cluster):
    cluster = make_cluster(gpus="H100:80GB:2", own_agent=False)
    cluster.agent_flags = ["--blocks", "auto"]
    cluster.set_gpu("driver", "absent")
    cluster.start()
    assert cluster.node()["gpus"] == [] and "its driver is not loaded" in str(cluster.node()["warnings"])
    cluster.set_gpu("driver", "")
    eventually(lambda: cluster.node()["available"]["gpus"] == 2)
    assert cluster.node()["blocks"] == 2 and "node.silent" not in cluster.cli("event").stdout
    cluster.cli("run", "--gpu", "2", "--", "true")


@pytest.mark.parametrize("state", ["hang", "absent"])
def test_runs_wait_for_gpus_whose_driver_is_not_there_at_a_restart(cluster, state):
    cluster.set_gpu("driver", state)
    restart_agent(cluster)
    run = cluster.submit("true", resources={"gpu": 3})
    assert "driver" in cluster.json("why", run)["reasons"][0]["message"]
    cluster.cli("run", "--", "true")
    cluster.set_gpu("driver", "")
    cluster.until(run, "done")


def test_a_card_that_crashes_the_driver_is_set_aside_alone_and_tried_again(cluster):
    run, device = started(cluster)
    cluster.set_gpu(device["uuid"], "crash")
    eventually(lambda: set_aside(cluster) == {device["index"]: "NVIDIA's library crashes when asked about it"})
    cluster.cli("run", "--gpu", "2", "--", "true")
    cluster.set_gpu(device["uuid"], "")
    eventually(lambda: not set_aside(cluster))
    assert cluster.agent.poll() is None and cluster.show(run)["jobs"][0]["attempts"] == 1


def test_a_reset_keeps_cards_that_have_jobs_and_ends_only_the_job_whose_card_is_dead(cluster):
    spared, odd = started(cluster)
    moved, dead = started(cluster)
    cluster.set_gpu(odd["uuid"], "nonsense")
    cluster.set_gpu(dead["uuid"], "hang")
    cluster.cli("node", "reset", cluster.node()["name"], code=1)
    assert cluster.until(moved, "done")["jobs"][0]["attempts"] == 2
    assert set_aside(cluster)[odd["index"]] == "the driver cannot identify it"
    assert (cluster.show(spared)["status"], cluster.show(spared)["jobs"][0]["attempts"]) == ("running", 1)


def test_a_fault_stands_though_the_agent_loses_its_files(cluster):
    raise_xid(cluster, cluster.gpu_uuids()[0], 48)
    eventually(lambda: set_aside(cluster))
    (cluster.agent_data / "gpu-faults.json").write_text('{"GPU-')
    restart_agent(cluster)
    cluster.until_connected()
    assert list(set_aside(cluster)) == [0]
    cluster.set_gpu("driver", "absent")
    (cluster.agent_data / "gpus.json").write_text("[{}]")
    restart_agent(cluster)
    cluster.set_gpu("driver", "")
    eventually(lambda: len(cluster.node()["gpus"]) == 3)
    assert list(set_aside(cluster)) == [0]


def test_a_job_is_told_of_its_gpus_error_though_that_cannot_be_written_down(cluster):
    run, device = started(cluster)
    (attempt,) = (cluster.agent_data / "attempts").iterdir()
    (attempt / "blame.json/in-the-way").mkdir(parents=True)
    raise_xid(cluster, device["uuid"], 94)
    cluster.touch("fail")
    assert cluster.until(run, "done")["jobs"][0]["attempts"] == 2


def test_a_reset_returns_no_card_that_fails_again_meanwhile_or_that_nothing_vouches_for(make_cluster):
    cluster = make_cluster(gpus="H100:80GB", driver={"DRIVER": "old"})
    fake_nvidia_smi(cluster, "exit 0")
    name, (uuid,) = cluster.start().node()["name"], cluster.gpu_uuids()
    reset = ["node", "reset", name, "--gpu", "0"]
    raise_xid(cluster, uuid, 95)
    eventually(lambda: set_aside(cluster))
    cluster.set_gpu(uuid, "cuda=hang")
    resetting = cluster.spawn(["inspan", *reset])
    eventually(lambda: cluster.node()["gpus"][0]["waiting_for"] == "its self-test")
    raise_xid(cluster, uuid, 62)
    eventually(lambda: "Xid 62" in set_aside(cluster)[0])
    cluster.set_gpu(uuid, "")
    assert resetting.wait() == 1 and "Xid 62" in set_aside(cluster)[0]
    (cluster.root / "smi/nvidia-smi").unlink()
    assert "it was not reset" in " ".join(cluster.cli(*reset, code=1).stderr.split()) and set_aside(cluster)


def test_a_monitor_that_was_held_up_blames_no_card(cluster):
    run, _ = started(cluster)
    (monitor,) = monitors(cluster)
    os.kill(monitor.pid, signal.SIGSTOP)
    eventually(lambda: len(set_aside(cluster)) == 3)
    eventually(lambda: not set_aside(cluster), "another monitor to take over")
    assert monitors(cluster) != [monitor] and cluster.show(run)["jobs"][0]["attempts"] == 1


def test_impossible_figures_are_unknown(cluster):
    run, device = started(cluster)
    cluster.set_gpu(device["uuid"], "nonsense")
    eventually(lambda: cluster.gpu_figures(run)[-1:] == [(None, None)])
    assert set_aside(cluster) == {} and "node.silent" not in cluster.cli("event").stdout
    restart_agent(cluster)
    assert "the driver says that" in str(cluster.node()["warnings"]) and cluster.node()["available"]["gpus"] == 2


@pytest.mark.parametrize("xid", [109, 9999])
def test_a_run_that_raises_an_xid_at_every_try_sets_no_healthy_card_aside(cluster, xid):
    crash = f"echo {xid} >> {cluster.gpu_state}/$NVIDIA_VISIBLE_DEVICES.xids; exit 1"
    (job,) = cluster.until(cluster.submit(crash, resources={"gpu": 1}), "failed")["jobs"]
    assert job["attempts"] == 1 and f"Xid {xid}" in job["notices"][-1]
    cluster.cli("run", "--gpu", "3", "--", "true")
    assert set_aside(cluster) == {}


@pytest.mark.parametrize(
    "state, xid, cause",
    [("recovery=1", 109, "asks for it to be reset"), ("reset-required", None, "reset"), ("", "unavailable", "unavail")],
)
def test_the_drivers_call_for_a_reset_ends_the_cards_jobs(cluster, state, xid, cause):
    run, device = started(cluster)
    if xid:
        raise_xid(cluster, device["uuid"], xid)
    cluster.set_gpu(device["uuid"], state)
    assert cluster.until(run, "done")["jobs"][0]["attempts"] == 2
    assert list(set_aside(cluster)) == [device["index"]] and cause in set_aside(cluster)[device["index"]]


@pytest.mark.parametrize(
    "state, cause", [("recovery=2", "rebooted"), ("recovery=4", "emptied"), ("mode=prohibited", "Prohibited")]
)
def test_the_drivers_other_verdicts_keep_new_work_off_and_let_jobs_finish(cluster, state, cause):
    run = cluster.submit(f"echo started; {until_exists('end')}", resources={"gpu": 1})
    until_logged(cluster, run, "started")
    (device,) = cluster.show(run)["jobs"][0]["devices"]
    cluster.set_gpu(device["uuid"], state)
    assert cause in eventually(lambda: set_aside(cluster))[device["index"]]
    cluster.touch("end")
    assert cluster.until(run, "done")["jobs"][0]["attempts"] == 1
    assert cluster.node()["available"]["gpus"] == 2


@pytest.mark.root
def test_xids_come_from_the_kernels_log_also_from_while_the_agent_was_down(make_cluster):
    cluster = make_cluster(gpus="H100:80GB:3", own_agent=False, driver={"DRIVER": "guest"})
    log = cluster.root / "kmsg"

    def record(number: int, message: str) -> None:
        with log.open("a") as file:
            file.write(f"4,{number},{number}000,-;{message}\n SUBSYSTEM=pci\n")

    record(1, "NVRM: Xid (PCI:7e57:01:00): 79, pid=7, name=mended-long-ago, GPU has fallen off the bus.")
    cluster.daemon_prefix = ["unshare", "--mount", "sh", "-c", f'mount --bind {log} /dev/kmsg && exec "$@"', "sh"]
    cluster.start()
    record(2, "audit: comm=NVRM: Xid (PCI:7e57:01:00): 79,")
    record(3, "NVRM: Xid (PCI:7e57:02:00): 119, pid=8, name=python, Timeout after 6s of waiting for RPC response")
    assert eventually(lambda: set_aside(cluster)) == {1: "Xid 119, its firmware does not answer"}
    cluster.cli("node", "resume", cluster.node()["name"], "--gpu", "1")
    cluster.kill_agent()
    record(4, "NVRM: Xid (PCI:7e57:03:00): 120, GSP task exception")
    cluster.start_agent()
    assert eventually(lambda: set_aside(cluster)) == {2: "Xid 120, an error in its firmware"}
    assert "go unseen" not in str(cluster.node()["warnings"])


@pytest.mark.root
def test_a_node_says_so_if_no_xid_can_reach_it(make_cluster):
    cluster = make_cluster(gpus="H100:80GB", own_agent=False, driver={"DRIVER": "guest"})
    hide = "mount -t tmpfs none /dev && mknod -m 666 /dev/null c 1 3"
    cluster.daemon_prefix = ["unshare", "--mount", "sh", "-c", f'{hide} && exec "$@"', "sh"]
    assert "Xid errors go unseen" in str(cluster.start().node()["warnings"])


def test_a_reset_lets_go_of_the_driver_and_returns_the_card_while_other_jobs_run_on(make_cluster):
    cluster = make_cluster(gpus="H100:80GB:2", own_agent=False)
    # As the real one does, it refuses while any process has the driver open.
    users = f"grep -ls {cluster.root} /proc/[0-9]*/environ | sed s/environ/maps/ | xargs grep -qs libnvidia-ml"
    fake_nvidia_smi(cluster, f'{users} && exit 9\n[ $1 = --gpu-reset ] && : > {cluster.gpu_state}/"${{2#--id=}}"')
    name = cluster.start().node()["name"]
    run, device = started(cluster)
    assert f"has the run {run}" in cluster.cli("node", "reset", name, "--gpu", str(device["index"]), code=1).stderr
    other = 1 - device["index"]
    cluster.set_gpu(cluster.gpu_uuids()[other], "recovery=1")
    eventually(lambda: set_aside(cluster))
    assert f"node reset {name} --gpu {other}" in " ".join(cluster.cli("status").stdout.split())
    waiting = cluster.submit("true", resources={"gpu": 1})
    assert "the card was reset" in cluster.cli("node", "reset", name, "--gpu", str(other)).stdout
    cluster.until(waiting, "done")
    assert cluster.show(run)["jobs"][0]["attempts"] == 1 and "reset done" in cluster.cli("event").stdout

    fake_nvidia_smi(cluster, "echo GPU is in use by another process; exit 3")
    raise_xid(cluster, cluster.gpu_uuids()[other], 48)
    eventually(lambda: set_aside(cluster))
    failed = cluster.cli("node", "reset", name, "--gpu", str(other), code=1).stderr
    assert "exited with 3: GPU is in use by another process" in " ".join(failed.split())
    assert "Xid 48" in set_aside(cluster)[other]


@pytest.mark.parametrize("ending, words", [("restart", "cut short"), ("reset", "a newer reset")])
def test_runs_wait_out_a_pause_and_a_reset_that_is_cut_short_says_so(cluster, ending, words):
    name = cluster.node()["name"]
    assert "an hour at most" in cluster.cli("node", "reset", name, "--pause", "2h", code=2).stderr
    assert "has no GPU 7" in cluster.cli("node", "reset", name, "--gpu", "7", code=1).stderr
    assert "found 3 GPUs" in cluster.cli("node", "reset", name).stdout
    pausing = cluster.spawn(["inspan", "node", "reset", name, "--pause", "1h"])
    eventually(lambda: "leaving the driver alone" in cluster.node()["reset"]["message"])
    assert users_of_nvml(cluster) == [] and "is under way" in cluster.cli("node", "resume", name, code=1).stderr
    run = cluster.submit("true", resources={"gpu": 1})
    assert "waits for a reset" in cluster.json("why", run)["reasons"][0]["message"]
    if ending == "restart":
        restart_agent(cluster)
    else:
        cluster.cli("node", "reset", name)
    assert pausing.wait() == 1 and words in pausing.stderr.read()
    cluster.until(run, "done")


def test_a_reset_forgets_gpus_that_have_been_taken_out(cluster):
    cluster.set_gpu("driver", "absent")
    restart_agent(cluster)
    assert len(set_aside(cluster)) == 3
    assert "driver is not loaded" in cluster.cli("node", "reset", cluster.node()["name"], code=1).stderr
    assert cluster.node()["gpus"] == []


def test_a_card_in_exclusive_mode_is_granted_only_whole(make_cluster):
    cluster = make_cluster(gpus="H100:80GB").start()
    cluster.set_gpu(cluster.gpu_uuids()[0], "mode=exclusive")
    eventually(lambda: cluster.node()["gpus"][0]["whole_only"])
    refusal = " ".join(cluster.cli("run", "--gpu", "0.5", "--", "true", code=125).stderr.split())
    assert "only granted whole, since its compute mode" in refusal
    cluster.cli("run", "--gpu", "1", "--", "true")
    cluster.set_gpu(cluster.gpu_uuids()[0], "")
    eventually(lambda: not cluster.node()["gpus"][0]["whole_only"])
    cluster.cli("run", "--gpu", "0.5", "--", "true")


def test_a_gb10_takes_its_memory_from_the_machines_and_none_is_booked_twice(make_cluster):
    cluster = make_cluster(gpus="GB10:128GB", memory="1GB").start()
    node = cluster.node()
    (gpu,) = node["gpus"]
    assert gpu["unified_memory"] and gpu["memory_bytes"] == psutil.virtual_memory().total
    (device,) = cluster.json("run", "--gpu", "GB10:0.5", "--", "true")["jobs"][0]["devices"]
    assert 0 < 2 * device["memory_bytes"] <= gpu["memory_bytes"] - node["total"]["memory_bytes"]
    run = cluster.submit_cuda("device 0 take plain 724 await end", 1)
    eventually(lambda: (0, GB) in cluster.gpu_figures(run))


def test_a_gpu_under_wsl2_is_offered_with_its_device_unenforced(make_cluster):
    cluster = make_cluster(gpus="RTX4090:24GB:2", driver={"DRIVER": "wsl"}).start()
    node = cluster.node()
    assert [gpu["device_minor"] for gpu in node["gpus"]] == [None, None] and not node["enforced"]["devices"]
    cluster.until(cluster.submit_cuda("device 0 take plain 100", 1), "done")


def test_mig_instances_are_found_without_privilege_and_one_ones_error_spares_the_rest(make_cluster):
    cluster = make_cluster(gpus="H100:80GB", driver={"DRIVER": "unprivileged", "MIG": "3g.40gb,3g.40gb"}).start()
    first, second = cluster.node()["gpus"]
    card = first["mig"]["card_uuid"]
    raise_xid(cluster, card, "94 1")
    cluster.set_gpu(card, "ecc 1")
    run = cluster.submit("sleep 1000", resources={"gpu": 1})
    eventually(lambda: sum(each["span_ms"] for each in cluster.json("metrics", run)["jobs"][0]["samples"]) > 4000)
    assert set_aside(cluster) == {}


@pytest.mark.root
def test_an_agent_in_a_container_does_not_grant_the_memory_of_processes_that_it_cannot_see(make_cluster):
    cluster = make_cluster(gpus="H100:80GB", own_agent=False)
    cluster.start_server()
    cluster.daemon_prefix = ["unshare", "--pid", "--fork", "--mount-proc", "--kill-child"]
    cluster.start_agent()
    cluster.until_connected()
    cluster.set_gpu(cluster.gpu_uuids()[0], f"0 {20 * GB}")
    eventually(lambda: [each["memory"] for each in cluster.node()["gpus"][0]["outsiders"]] == [20 * GB])
    assert cluster.node()["available"]["gpus"] < 1
    cluster.agent.kill()
    cluster.kill_agent()

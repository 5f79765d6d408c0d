from kubernetes_server import HEALTH

BY_LABEL = ["--scheduler=hyperpod-eks", "--execute"]
BY_API = ["--scheduler=hyperpod-api", "--cluster=training", "--no-checkpoint", "--execute"]


def instance(number):
    return f"i-{number:017x}"


def test_replacing_by_label_cordons_and_overwrites_the_label(site, kube):
    kube.add_node("a", instance(1))
    kube.add_node("plain")
    replace = ["replace", "a", "plain", *BY_LABEL, "--no-checkpoint"]
    assert site.results(*replace, status=3) == ["done", "refused"]
    assert kube.cordoned() == ["a"]
    assert kube.labels("a")[HEALTH] == "UnschedulablePendingReplacement"
    assert site.results(*replace, status=3) == ["already", "refused"]
    assert site.results("uncordon", "a", *BY_LABEL, "--force", status=3) == ["refused"]


def test_a_node_that_alone_holds_the_checkpoint_is_not_replaced(site, kube):
    kube.add_node("a", instance(1), host="ip-10-1-2-3.ec2.internal")
    (site.folder / "checkpoints").mkdir()
    replace = ["replace", "a", *BY_LABEL, "--checkpoint=checkpoints"]
    assert "may lie only on the node" in site.ringfault("node", *replace, status=2).stderr

    (site.folder / "checkpoints/20").write_text("state")
    for here in [
        {"RINGFAULT_NODE_NAME": "a"},
        {"RINGFAULT_NODE_NAME": "ip-10-1-2-3"},
        {"RINGFAULT_NODE_NAME": "", "KUBERNETES_SERVICE_HOST": "127.0.0.1"},
    ]:
        [action] = site.node(*replace, "--log=log.jsonl", status=3, **here)
        assert "the checkpoint checkpoints lies" in action["detail"]
    [action] = site.node(*replace[:-1], "--no-checkpoint", status=3, RINGFAULT_NODE_NAME="a")
    assert "the cap's log" in action["detail"]
    assert kube.cordoned() == []
    assert site.results(*replace, RINGFAULT_NODE_NAME="b") == ["done"]


def test_the_api_is_called_in_batches_and_each_failure_is_told(site, kube, sagemaker):
    names = [f"hyperpod-{instance(number)}" for number in range(26)]
    for number, name in enumerate(names):
        kube.add_node(name, instance(number))
    for name in names[2:]:
        kube.call("PATCH", f"/api/v1/nodes/{name}", {"spec": {"unschedulable": True}})
    sagemaker.errors = {instance(3): "InstanceIdInUse", instance(4): None}

    actions = site.node("replace", *names, *BY_API, "--max-per-day=26", status=3)
    assert [len(request["NodeIds"]) for request in sagemaker.requests] == [25, 1]
    first = sagemaker.requests[0]
    assert first["target"] == "SageMaker.BatchReplaceClusterNodes"
    assert first["ClusterName"] == "training"
    assert "Credential=dummy-key/" in first["key"]
    assert {each["node"]: each["detail"] for each in actions if each["result"] != "done"} == {
        names[3]: "InstanceIdInUse: it cannot be replaced; its status is Running",
        names[4]: f"HyperPod's answer does not mention {instance(4)}",
    }
    assert kube.cordoned() == names

    # A repeat asks only for those that failed, and the full cap does not stand in its way.
    sagemaker.errors = {}
    again = site.results("replace", *names[2:6], *BY_API, "--max-per-day=26")
    assert again == ["already", "done", "done", "already"]
    assert sagemaker.requests[-1]["NodeIds"] == [instance(3), instance(4)]
    [admission] = site.node("admit", names[2], "--scheduler=hyperpod-api", status=3)
    assert "still the old instance" in admission["detail"]


def test_the_region_comes_from_the_clusters_arn(site, kube, sagemaker):
    kube.add_node("a", instance(1))
    arn = "--cluster=arn:aws:sagemaker:eu-north-1:123456789012:cluster/abcdefghijkl"
    assert site.results("replace", "a", BY_API[0], arn, *BY_API[2:]) == ["done"]
    assert "/eu-north-1/sagemaker/" in sagemaker.requests[0]["key"]


def test_a_request_that_aws_repeats_after_a_lost_answer_is_done(site, kube, sagemaker):
    kube.add_node("a", instance(1))
    sagemaker.answers_to_lose = 1
    assert site.results("replace", "a", *BY_API, AWS_MAX_ATTEMPTS="2") == ["done"]
    assert len(sagemaker.requests) == 2


def test_a_request_without_an_answer_is_not_made_again(site, kube, sagemaker):
    kube.add_node("a", instance(1))
    log = site.folder / "cut.jsonl"
    replace = ["replace", "a", *BY_API, f"--log={log}"]
    assert site.results(*replace) == ["done"]
    # As if it had died in the call.
    log.write_text(log.read_text().splitlines(keepends=True)[0])
    assert "may have gone through" in site.node(*replace, status=3)[0]["detail"]
    assert len(sagemaker.requests) == 1


def test_a_doubtful_instance_never_reaches_the_api(site, kube, sagemaker):
    kube.add_node(f"hyperpod-{instance(1)}", instance(2))
    kube.add_node("plain")
    kube.add_node("a", instance(3))
    mixed, plain = site.node("replace", f"hyperpod-{instance(1)}", "plain", *BY_API, status=3)
    assert "ambiguous" in mixed["detail"]
    assert "names no EC2 instance" in plain["detail"]
    [dry] = site.node("replace", "a", *BY_API[:-1])
    assert dry["commands"][-1][-2:] == ["--node-ids", instance(3)]
    assert (sagemaker.requests, kube.cordoned()) == ([], [])


def test_a_denied_call_leaves_the_node_cordoned(site, kube, sagemaker):
    kube.add_node("a", instance(1))
    sagemaker.denies = True
    assert "AccessDeniedException" in site.node("replace", "a", *BY_API, status=3)[0]["detail"]
    assert kube.cordoned() == ["a"]


def test_an_endpoint_that_is_down_is_reported(site, kube):
    kube.add_node("a", instance(1))
    site.install("aws")
    assert "Could not connect" in site.node("replace", "a", *BY_API, status=3)[0]["detail"]

import itertools
import math

from hypothesis import given, settings
from hypothesis import strategies as st

from yose.boxes import Box, disjoint, whole
from yose.plan.planner import LONGEST, Limits, plan
from yose.plan.regions import SMALLEST_AREA, working_area

UHD, AREA = whole(2160, 3840), Limits(working_area(720))


def path(frames, top, left, side, vy=0.0, vx=0.0, growth=0.0):
    corners = [(round(top + vy * t), round(left + vx * t), round(side + growth * t)) for t in range(frames)]
    return [Box(y, x, y + size, x + size) for y, x, size in corners]


@st.composite
def jobs(draw):
    frame = whole(*draw(st.sampled_from([(61, 75), (480, 854), (1080, 1920), (1920, 1080), (2160, 3840), (90, 8192)])))
    count = draw(st.integers(1, 260))
    boxes = [[] for _ in range(count)]
    for _ in range(draw(st.integers(0, 4))):
        first, skip = draw(st.integers(0, count - 1)), draw(st.sampled_from([3, 50, 999]))
        place = draw(st.integers(0, frame.height)), draw(st.integers(0, frame.width)), draw(st.integers(1, 900))
        motion = draw(st.floats(-20, 20)), draw(st.floats(-90, 90)), draw(st.sampled_from([0, 0, 15]))
        for t, box in enumerate(path(draw(st.integers(1, count - first)), *place, *motion), first):
            if (box & frame).area and t % skip != 1:
                boxes[t].append(box & frame)
    cuts = sorted(draw(st.sets(st.integers(1, count), max_size=3)) - {count})
    return (
        [disjoint(b) for b in boxes],
        frame,
        cuts,
        Limits(working_area(draw(st.sampled_from([64, 480, 720]))), draw(st.sampled_from([81, 81, 41, 17]))),
    )


@settings(max_examples=300)
@given(jobs())
def test_every_plan_is_sound(job):
    boxes, frame, cuts, limits = job
    area = limits.area
    windows, scales = plan(*job), {}
    every = [(t, index) for t, frame_boxes in enumerate(boxes) for index in range(len(frame_boxes))]
    assert sorted(item for window in windows for item in window.items) == every
    assert [window.start for window in windows] == sorted(window.start for window in windows)
    for window in windows:
        assert window.items
        assert 0 <= window.start < window.stop <= min(len(boxes), window.start + limits.frames)
        assert not any(window.start < cut < window.stop for cut in cuts)
        assert window.region & frame == window.region
        assert all(
            window.start <= t < window.stop and boxes[t][i] & window.region == boxes[t][i] for t, i in window.items
        )
        assert math.prod(window.size) <= area + 17 * sum(window.size)  # sides are rounded up to 16
        assert max(window.size) <= 4096
        assert window.region.area >= 0.99 * min(SMALLEST_AREA, area / 1.05, frame.area) or max(window.size) > 4000
        assert scales.setdefault(sum(cut <= window.start for cut in cuts), window.scale) == window.scale
        if frame.area <= area and max(frame.size) <= 4096:
            assert (window.region, window.scale) == (frame, 1)


@given(st.integers(1, 900), st.sampled_from([0, 3, 25, 60]))
def test_one_objects_windows_overlap_by_4n_plus_1(count, speed):
    boxes = [[Box(900, x, 1000, x + 100)] for x in (abs(t * speed % 7000 - 3500) for t in range(count))]
    windows = plan(boxes, UHD, [], AREA)
    assert all(window.scale == 1 for window in windows)
    assert all(window.stop - window.start >= min(17, count) for window in windows)
    for earlier, later in itertools.pairwise(windows):
        assert (earlier.stop - later.start) % 4 == 1
        assert later.items[0][0] == earlier.stop
    if count >= LONGEST and speed == 0:
        assert windows[-1].stop - windows[-1].start > LONGEST - 4


def test_spare_length_goes_to_unmasked_frames_and_the_rest_cost_nothing():
    boxes = [[Box(10, 10, 40, 40)] if 400 <= t < 421 else [] for t in range(1000)]
    assert [(w.start, w.stop) for w in plan(boxes, whole(480, 832), [], AREA)] == [(370, 451)]
    assert [(w.start, w.stop) for w in plan(boxes, whole(480, 832), [395], AREA)] == [(395, 476)]


def test_a_fast_object_shortens_windows_before_it_scales_down():
    fast, faster = (
        plan([[box] for box in path(n, 900, 0, 100, vx=v)], UHD, [], AREA) for n, v in ((81, 45), (19, 200))
    )
    assert len(fast) > 1
    assert {window.scale for window in fast} == {1}
    assert all(window.scale < 1 for window in faster)


def test_an_object_that_grows_to_fill_the_frame_gets_one_scale():
    boxes = [[box & UHD] for box in path(200, 1000, 1800, 50, -6, -10, 20)]
    scales = {window.scale for window in plan(boxes + boxes[:20], UHD, [200], AREA)}
    assert len(scales) == 2  # the second shot stays small
    assert min(scales) < 0.4 < max(scales) == 1


def test_far_objects_get_two_regions_and_near_ones_share():
    for distance, count in ((3000, 2), (400, 1)):
        boxes = [[Box(200, 200, 300, 300), Box(300, 200 + distance, 400, 300 + distance)]] * 40
        windows = plan(boxes, UHD, [], AREA)
        assert [window.scale for window in windows] == [1] * count


def test_work_is_in_proportion_to_length_and_does_not_grow_in_4k():
    def work(count, frame):
        return sum(
            (w.stop - w.start) * math.prod(w.size) for w in plan([[Box(9, 9, 109, 109)]] * count, frame, [], AREA)
        )

    assert work(810, UHD) / 810 < 1.15 * work(81, UHD) / 81
    assert work(81, UHD) < work(81, whole(720, 1280))


@settings(max_examples=60)
@given(jobs(), st.floats(0, 1), st.booleans())
def test_a_smaller_plan_fills_exactly_what_is_left(job, share, shorter):
    boxes, frame, cuts, limits = job
    if not (windows := plan(*job)):
        return
    done = min(int(share * len(windows)), len(windows) - 1)
    failed, filled = windows[done], {item for window in windows[:done] for item in window.items}
    if smaller := limits.below(failed, shorter):
        rest = plan(boxes, frame, cuts, smaller, filled)
        assert sorted(item for w in rest for item in w.items) == sorted(
            item for w in windows[done:] for item in w.items
        )
        assert smaller.frames < failed.stop - failed.start or smaller.area < math.prod(failed.size)

"""Renders Blender's default scene on the device CPU or HIP, and prints its pixels on one line."""

import os
import sys
import tempfile

folder, device = sys.argv[1:]
sys.path.insert(0, folder)
import bpy  # noqa: E402

scene = bpy.context.scene
scene.render.engine, scene.render.resolution_x, scene.render.resolution_y = "CYCLES", 8, 8
scene.cycles.samples, scene.cycles.max_bounces = 1, 1
scene.cycles.use_denoising = scene.cycles.use_adaptive_sampling = False
if device == "HIP":
    preferences = bpy.context.preferences.addons["cycles"].preferences
    preferences.compute_device_type, preferences.use_hiprt, scene.cycles.device = device, False, "GPU"
    for each in preferences.get_devices_for_type(device):
        each.use = each.type == device
with tempfile.TemporaryDirectory() as output:
    scene.render.image_settings.file_format, scene.render.filepath = "OPEN_EXR", f"{output}/result.exr"
    bpy.ops.render.render(write_still=True)
    print("pixels:", *bpy.data.images.load(scene.render.filepath).pixels, flush=True)
os._exit(0)  # Its shutdown is no part of the test.

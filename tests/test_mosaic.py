import json
import subprocess
import sys

import numpy as np
import pytest
import rasterio
import shapely
from rasterio import Affine, warp

import lesionkit
from tests.spotted import GREEN, GROUND, RED, colour_model
from tests.support import ROOT, SHARED, needs_shared, read_csv, run

UTM, AT_1_CM = "EPSG:32632", Affine(0.01, 0, 500_000, 0, -0.01, 5_000_000)
# Left, top, width and height. Windows meet at 768, so these lie inside one, across two, across four, and along a row.
LESIONS = [(100, 100, 20, 10), (750, 300, 40, 20), (748, 748, 40, 40), (200, 1000, 1500, 20)]


def field():
    pixels = np.full((1200, 2000, 3), GREEN, np.uint8)
    pixels[:40] = GROUND
    for x, y, width, height in LESIONS:
        pixels[y : y + height, x : x + width] = RED
    pixels[:, 1800:] = 0
    return pixels


def write(path, pixels, crs=UTM, transform=AT_1_CM, **options):
    height, width, count = pixels.shape
    with rasterio.open(path, "w", "GTiff", width, height, count, crs, transform, pixels.dtype, **options) as file:
        file.write(pixels.transpose(2, 0, 1))
    return path


def write_plots(path, boxes, crs="EPSG:4326", **more):
    features = []
    for name, corners in boxes.items():
        outline = shapely.affinity.affine_transform(shapely.box(*corners), AT_1_CM.to_shapely())
        features.append(
            {
                "type": "Feature",
                "properties": {"fid": len(features), "Plot_No": name},
                "geometry": warp.transform_geom(UTM, crs, outline),
            }
        )
    path.write_text(json.dumps({"type": "FeatureCollection", "features": features, **more}))
    return path


PLOTS = {"A": (0, 0, 600, 600), "=B": (600, 40, 1000, 900), "edge": (1700, 0, 1900, 600), "off": (3000, 0, 3100, 100)}


@pytest.mark.parametrize("kind", ["pixels", "masks"])
def test_a_lesion_on_a_seam_is_one_polygon_in_the_right_place(tmp_path, kind):
    mosaic = write(tmp_path / "field.tif", field(), nodata=0)
    result = lesionkit.measure_mosaic(mosaic, tmp_path / "out", model=colour_model(kind, mm_per_px=10))
    content = json.loads((tmp_path / "out/lesions.geojson").read_text())
    assert content["crs"]["properties"]["name"].endswith("EPSG::32632")
    shapes = sorted((shapely.geometry.shape(own["geometry"]) for own in content["features"]), key=lambda own: own.area)
    assert [shape.area for shape in shapes] == pytest.approx([w * h / 1e4 for *_, w, h in LESIONS], rel=0.02)
    assert shapes[2].bounds == pytest.approx((500_007.48, 4_999_992.12, 500_007.88, 4_999_992.52), abs=1e-6)
    assert all(shape.is_valid for shape in shapes)
    with rasterio.open(tmp_path / "out/mask.tif") as mask:
        assert (mask.crs, mask.transform, mask.nodata) == (UTM, AT_1_CM, 255)
        counts = np.bincount(mask.read(1).ravel())
    assert (counts[2], counts[255]) == (result.whole["lesion_area_px"], 200 * 1200)
    assert (result.whole["severity_pct"] is None) == (kind == "masks")  # the shipped model cannot lend leaves here


@pytest.mark.parametrize(
    "saved", [{}, {"crs": UTM}, {"crs": "EPSG:3857", "named": {"properties": {"name": "urn:ogc:def:crs:EPSG::3857"}}}]
)
def test_each_plot_gets_its_own_severity(tmp_path, saved):
    plots = write_plots(tmp_path / "plots.geojson", PLOTS, saved.get("crs", "EPSG:4326"))
    plots.write_text(json.dumps(json.loads(plots.read_text()) | {"crs": saved.get("named")}), "utf-8-sig")
    mosaic, model = write(tmp_path / "field.tif", field(), nodata=0), colour_model(mm_per_px=10)
    a, b, edge, off = lesionkit.measure_mosaic(mosaic, tmp_path / "out", plots=plots, model=model).plots
    assert (a["severity_pct"], b["severity_pct"]) == pytest.approx(
        (100 * 200 / (600 * 560), 100 * 2400 / (400 * 860)), rel=0.02
    )
    assert (a["lesion_count"], b["lesion_count"], a["flags"]) == (1, 2, None)
    assert a["ground_area_m2"] == pytest.approx(36, rel=0.002)
    assert (edge["covered_pct"], edge["flags"], edge["severity_pct"]) == (50, "partly_covered", 0)
    assert (off["status"], off["severity_pct"], off["lesion_count"]) == ("no_data", None, None)
    assert [row["plot"] for row in read_csv(tmp_path / "out/plots.csv")] == ["A", "'=B", "edge", "off"]
    (tmp_path / "layout.csv").write_text("plot,treatment\nA,spray\nedge,none")
    assert (
        "partly_covered 1"
        in lesionkit.analyse_trial(tmp_path / "out/plots.csv", layout=tmp_path / "layout.csv").notes[0]
    )


def test_alpha_and_12_bits_give_the_same_figures(tmp_path):
    pixels, model = field(), colour_model(mm_per_px=10)
    with_alpha = np.dstack([np.where(pixels.any(2, keepdims=True), pixels, RED), 255 * pixels.any(2)]).astype(np.uint8)
    deep = pixels.astype(np.uint16) << 4
    deep[0, 0, 2] = 60_000  # a hot pixel
    files = [
        write(tmp_path / "plain.tif", pixels, nodata=0),
        write(tmp_path / "alpha.tif", with_alpha, photometric="rgb", alpha="yes"),
        write(tmp_path / "deep.tif", deep, nodata=0, interleave="band"),
    ]
    plain, *others = (lesionkit.measure_mosaic(file, model=model).whole for file in files)
    assert others == [plain, plain]


@pytest.mark.parametrize(("crs", "unit", "y"), [("EPSG:4326", 1e-7, 60), ("EPSG:3857", 0.02, 8_399_738)])
def test_ground_resolution_is_in_real_millimetres(tmp_path, crs, unit, y):
    """At 60 degrees north, a degree is 55.8 by 111.4 km, and Web Mercator's metre is half a real one."""
    mosaic = write(tmp_path / "field.tif", field()[:99, :99], crs, Affine(unit, 0, 0, 0, -unit, y))
    expected = (5.58 * 11.14) ** 0.5 if unit < 1e-3 else 10
    assert lesionkit.measure_mosaic(mosaic, model=colour_model()).mm_per_px == pytest.approx(expected, rel=0.005)


def test_the_shipped_model_says_when_the_resolution_is_out_of_its_range(tmp_path, capsys):
    coarse = write(tmp_path / "field.tif", field()[:600, :600])
    plots = write_plots(tmp_path / "plots.geojson", {"A": PLOTS["A"]})
    (layout := tmp_path / "layout.csv").write_text("plot,treatment\nA,spray\nB,none")
    assert run("mosaic", coarse, "--plots", plots, "-o", tmp_path / "out") == 0
    assert "out of the model's range" in capsys.readouterr().err
    assert read_csv(tmp_path / "out/plots.csv")[0]["flags"] == "resolution_out_of_range"
    assert "should not be trusted" in (tmp_path / "out/report.html").read_text()
    lesionkit.measure_mosaic(coarse, tmp_path / "out", plots=plots, model=colour_model(mm_per_px=4))
    with pytest.raises(lesionkit.InputError, match="too coarse"):
        lesionkit.analyse_trial(tmp_path / "out/plots.csv", layout=layout)
    fine = write(
        tmp_path / "fine.tif", field()[:300, :300], transform=Affine(0.0003, 0, 500_000, 0, -0.0003, 5_000_000)
    )
    assert lesionkit.measure_mosaic(fine).cautions == []
    assert "map_not_close_up" in lesionkit.measure_severity(coarse).photos[0]["flags"]


def test_faulty_input_is_refused_with_its_cause(tmp_path, photos):
    good = write(tmp_path / "field.tif", field())
    (tmp_path / "cut.tif").write_bytes(good.read_bytes()[:100_000])
    cases = [
        (photos / "healthy.jpg", None, "not a GeoTIFF"),
        (write(tmp_path / "nowhere.tif", field(), None), None, "no place on the map"),
        (write(tmp_path / "ndvi.tif", field()[..., :1]), None, "a red, a green and a blue band"),
        (write(tmp_path / "float.tif", field().astype(np.float32)), None, "measurements, not colours"),
        (write(tmp_path / "empty.tif", field() * 0, nodata=0), None, "no data"),
        (tmp_path / "cut.tif", None, "damaged"),
        (good, write_plots(tmp_path / "far.geojson", {"off": PLOTS["off"]}), "No plot"),
        (good, write_plots(tmp_path / "blank.geojson", {4: PLOTS["A"], None: PLOTS["A"]}), "number 2 has no name"),
        (good, write_plots(tmp_path / "twice.geojson", {1: PLOTS["A"], "1": PLOTS["A"]}), "are called '1'"),
    ]
    for mosaic, plots, cause in cases:
        with pytest.raises(lesionkit.InputError, match=cause):
            lesionkit.measure_mosaic(mosaic, plots=plots, model=colour_model())


@needs_shared
def test_a_real_geotiff_is_read(tmp_path):
    result = lesionkit.measure_mosaic(SHARED / "formats/deepforest/OSBS_029.tif", tmp_path)
    assert result.mm_per_px == pytest.approx(100, rel=0.002)


@pytest.mark.skipif(sys.platform != "linux", reason="it reads the peak memory from /proc")
def test_a_gigapixel_needs_under_a_gigabyte(tmp_path):
    """Most of it has no data, which is read but not looked at. The speed benchmark has a full one."""
    side, layout = 32_000, {"tiled": True, "compress": "deflate", "sparse_ok": True}
    with rasterio.open(tmp_path / "huge.tif", "w", "GTiff", side, side, 3, UTM, AT_1_CM, "uint8", 0, **layout) as file:
        for corner in range(0, 30_001, 6000):
            file.write(field().transpose(2, 0, 1), window=((corner, corner + 1200), (corner, corner + 2000)))
    script = """if True:
        import sys, lesionkit, tests.spotted
        whole = lesionkit.measure_mosaic(*sys.argv[1:], model=tests.spotted.colour_model()).whole
        print(whole["lesion_count"], whole["ground_area_px"], open("/proc/self/status").read().split("VmHWM:")[1])
    """
    output = subprocess.check_output([sys.executable, "-c", script, tmp_path / "huge.tif", tmp_path / "out"], cwd=ROOT)
    count, ground_px, peak_kb = map(int, output.split()[:3])
    assert (count, ground_px) == (6 * len(LESIONS), 6 * 1200 * 1800)
    assert peak_kb < 1_000_000

"""The default fit's constants that nothing derives, each with the reason for its value.

``python -m benchmarks.constants`` scans each of them, and ``tests/core/test_constants.py`` has a
simulated scene for each that goes wrong without it.
"""

from dataclasses import dataclass


@dataclass
class Constants:
    # The share of the residual that follows the composition, above which the likelihood is not
    # trusted. Materials that vary at random about one spectrum stay under it.
    lack_of_fit: float = 0.1
    # The share of each endmember that some pixels must reach at that lack of fit, and in proportion
    # below it. A vertex that stands for a kind of variation has no pixel near it.
    purity_needed: float = 0.8
    # If the likelihood overlooks a material, it is tried with no material in more than this many
    # times the median one's pixels. It gives small targets truer areas than archetypes do.
    evenness: float = 3.0
    # The archetypes' residual over that of the best k directions, above which the data plainly
    # call for vertices beyond the pixels. Scenes with pure ground stay under it.
    reach: float = 25.0
    # The likelihood's residual over the archetypes', above which it has overlooked a material. It
    # weighs pixels otherwise, so it may leave somewhat more though it is right.
    overlooked: float = 1.5
    # The most that pixels of one spectrum count for, as a share of the scene. Without it, the
    # slight variation of a background outweighs small targets that are plainly different.
    crowd_share: float = 0.15
    # Holds an archetype near the pixels that it explains. Less lets it drift outside them, and more
    # takes it into the mixes and loses rare materials.
    pull: float = 0.015
    # The standard deviation of the weight on a pixel's purity, in the mean that gives an endmember.
    # Less follows the most extreme variant of a material, and more takes in its mixes.
    purity_width: float = 0.14
    # Path radiance, stray light and adjacency add some hundredths of a typical pixel's light, so
    # the shape of a pixel that is darker than this says little.
    darkness: float = 0.07
    # The rate of the prior on each scaled abundance: a typical pixel is about two materials, of a
    # half each. Less lets a dark material into bright pixels, and more drives it out of true mixes.
    abundance_rate: float = 2.0
    # A band is weighed down if its noise is this many times the typical band's, both as it is and
    # relative to the band's signal. The two ends of a sensor's range seldom reach it.
    noisy_band: float = 8.0
    # A band is left out if known spectra miss it by this many times the typical band's misfit.
    unexplained_band: float = 6.0
    # The most degrees of freedom that scatter is given. Within the endmembers' span, where its
    # tails cannot be measured, they are heavy: a material's variants differ as other materials do.
    scatter_dof: float = 4.0
    # With scatter, the log likelihood that faces must gain for each pixel. They gain nearly this
    # much in a well-mixed scene too, by mending the scatter's shape, and then shrink the simplex.
    face_evidence: float = 0.035
    # Pixels that pile up against a facet draw it inward by this much of an abundance's noise.
    piled_bias: float = 0.17
    # One mix that fills this share of a clean scene is a background, and most of it is left out.
    background_share: float = 0.1
    # A material in less than this share of the pixels is rare. If its purest pixels are copies of
    # one spectrum, that spectrum is its endmember.
    rare_share: float = 0.02
    # Where materials vary, the count is the last direction that holds this many times the variance
    # of all weaker ones together. The variation itself fades more evenly than that.
    stands_out: float = 2 / 3


CONSTANTS = Constants()
